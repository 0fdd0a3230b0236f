"""For your own tests: jobs with their policies, and no Redis."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from watchbill.adapters.decorators import context_lookup
from watchbill.adapters.decorators.context_lookup import Rules
from watchbill.adapters.decorators.guarded import asks_for_retry
from watchbill.adapters.workers import results
from watchbill.core.config import load_config
from watchbill.core.execution.retry import decide_from_error
from watchbill.core.policies.in_place import InPlace
from watchbill.core.policies.memory import MemoryGuards
from watchbill.core.policies.policy import Policies
from watchbill.core.policies.verdicts import Call

__all__ = ["in_memory", "run"]


@contextlib.contextmanager
def in_memory(config: Path | str | None = None, *, env: str | None = None) -> Iterator[None]:
    """Keep idempotency keys in memory, starting with none. With `config`, its [jobs] tables apply too."""
    policies = Policies(load_config(config, env, alerts=False) if config else None)
    before, context_lookup.for_tests = context_lookup.for_tests, Rules(MemoryGuards(), policies)
    try:
        yield
    finally:
        context_lookup.for_tests = before


def run(job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a function or a Celery task here as a worker would, with its key and its tries but without the backoff.

    Returns its result, or raises its last exception. Outside `in_memory`, each run starts with no keys.
    """
    rules = context_lookup.for_tests
    if rules is None:
        with in_memory():
            return run(job, *args, **kwargs)
    func = getattr(job, "run", job)
    name = getattr(job, "name", None) or f"{job.__module__}.{job.__qualname__}"
    policy = rules.policies.resolve(name, func)
    call = Call("", "", "test", name, policy, func, args, kwargs, time.time())
    for attempt in range(1, policy.tries or 1):
        try:
            return _attempt(rules, job, call)
        except Exception as error:
            if decide_from_error(policy, attempt, error).again != "yes":
                raise
    return _attempt(rules, job, call)


def _attempt(rules: Rules, job: Callable[..., Any], call: Call) -> Any:
    guard = InPlace(rules.guards, call)
    guard.wait()
    if guard.duplicate:
        return results.loads(guard.duplicate.result)
    with guard.held():
        value = job(*call.args, **call.kwargs)
        value = asyncio.run(value) if inspect.iscoroutine(value) else value
        guard.result, guard.ending = results.dumps(value), "error" if asks_for_retry(value) else "success"
    return value

"""One call of a decorated function, guarded by the decorator itself unless a worker has done so."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MethodType
from typing import Any

from watchbill.adapters import registry
from watchbill.adapters.decorators.context_lookup import Rules, find_context, find_rules, redis_wait_limit
from watchbill.adapters.workers import results
from watchbill.core.masking.arguments import Job
from watchbill.core.policies.current import current
from watchbill.core.policies.guards import Guards
from watchbill.core.policies.in_place import InPlace
from watchbill.core.policies.policy import Policy, declared, layers
from watchbill.core.policies.verdicts import Call

log = logging.getLogger("watchbill.policies")


@contextlib.contextmanager
def _entering(wrapper: Job) -> Iterator[None]:
    entered = around.entered if (around := current()) else set()
    entered.add(wrapper)
    try:
        yield
    finally:
        entered.discard(wrapper)


def _covered(wrapper: Job) -> bool:
    """Whether this is the call that was admitted. A job that calls its own function again makes another."""
    around = current()
    return around is not None and wrapper not in around.entered and any(wrapper is f for f in layers(around.call.func))


def asks_for_retry(result: object) -> bool:
    """A job that returns its framework's Retry has not done its work."""
    return any(registry.module(name, "call_context").is_retry(result) for name in registry.imported())


class Guarded:
    def __init__(self, wrapper: Job, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._wrapper, self._guard, self._covered = wrapper, None, _covered(wrapper)
        if not self._covered:
            self._guard = self._plan(args, kwargs)

    def admission(self) -> Iterator[float]:
        return self._guard.admission() if self._guard else iter(())

    @property
    def is_duplicate(self) -> bool:
        return bool(self._guard and self._guard.duplicate)

    def stored_result(self) -> Any:
        assert self._guard and self._guard.duplicate
        if self._is_job and self._guard.duplicate.same_job and self._scene.redelivered:
            self._scene.redelivered()
        return results.loads(self._guard.duplicate.result, self._scene.serializer)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        if self._guard is None:
            with _entering(self._wrapper) if self._covered else contextlib.nullcontext():
                yield
            return
        policy, context = self._policy, self._scene
        clock = context.timed(policy.timeout) if self._is_job and context.timed and policy.timeout else None
        try:
            with self._guard.held(), _entering(self._wrapper), clock or contextlib.nullcontext():
                yield
        except Exception as error:
            if self._is_job and context.retry:
                context.retry(policy, error)
            raise

    def keep(self, result: Any) -> Any:
        if self._guard and asks_for_retry(result):
            self._guard.ending = "error"
        elif self._guard and self._policy.idempotency_key is not None:
            self._guard.result = results.dumps(result, self._scene.serializer)
        return result

    def _plan(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> InPlace | None:
        context, around, func = find_context(), current(), self._wrapper
        own_function = any(func is layer for layer in layers(context.func))
        self._scene, self._is_job = context, own_function and around is None and context.retry is not None
        if not self._is_job and "idempotency_key" not in declared(func):
            return None  # the rest of a policy is about jobs, and this is only a call
        rules = find_rules(context)
        name = context.name if own_function and context.name else f"{func.__module__}.{func.__qualname__}"
        self._policy = self._applicable(rules.policies.resolve(name, func), rules)
        if args and args[0] is context.receiver is not None:
            func, args = MethodType(func, args[0]), args[1:]
        id, dispatched_at = (
            (around.call.id, around.call.dispatched_at) if around else (context.id, context.dispatched_at)
        )
        call = Call("", "", id, name, self._policy, func, args, kwargs, dispatched_at, retries=1)
        return InPlace(rules.guards, call, redis_wait_limit(context))

    def _applicable(self, policy: Policy, rules: Rules) -> Policy:
        if not self._is_job:
            return replace(policy, without_overlapping=None, uses=())
        if isinstance(rules.guards, Guards) and (unknown := rules.guards.limits.unknown(policy)):
            # Limits are in the config, which a stock worker need not have.
            log.warning("%s runs without its limits: this worker has no [downstreams.%s]", self._scene.name, unknown)
            return replace(policy, uses=())
        return policy

"""Finding out where code is running, and so which guards and which config apply to it."""

from functools import lru_cache
from typing import NamedTuple

from watchbill.adapters import registry
from watchbill.adapters.projects.current import current_project
from watchbill.adapters.protocol.call_context import CallContext
from watchbill.core.config import find_config
from watchbill.core.errors import ConfigError
from watchbill.core.policies.current import Guarding, current
from watchbill.core.policies.guards import Guards
from watchbill.core.policies.memory import MemoryGuards
from watchbill.core.policies.policy import Policies
from watchbill.core.project import Project
from watchbill.core.redis.no_redis import NEEDS_A_STORE
from watchbill.core.redis.store import Store

DIRECT_WAIT_LIMIT = 5  # a web request cannot wait for Redis as a job can


class Rules(NamedTuple):
    guards: Guarding
    policies: Policies


for_tests: Rules | None = None  # set by `watchbill.testing.in_memory`
_stores: dict[str, Store] = {}


def find_context() -> CallContext:
    """Imports no framework that the application has not."""
    found = (registry.module(name, "call_context").context() for name in registry.imported())
    return next(filter(None, found), None) or CallContext()


def redis_wait_limit(context: CallContext) -> float | None:
    return None if context.on_worker else DIRECT_WAIT_LIMIT


def find_rules(context: CallContext) -> Rules:
    """Raises ConfigError if there is nowhere to keep a key."""
    if around := current():
        return Rules(around.guards, Policies(None))
    if for_tests:
        return for_tests
    if context.eager:
        return _eager_rules()
    try:
        return _project_rules(current_project())
    except ConfigError:
        if find_config():
            raise
    if context.endpoint is None:
        raise ConfigError(
            "This code has an idempotency key and nowhere to keep it, so it did not run: it is not inside a job, and "
            "there is no watchbill.toml (set WATCHBILL_CONFIG). In a test, use `with watchbill.testing.in_memory():`."
        )
    endpoint = context.endpoint()
    if str(endpoint) not in _stores:
        _stores[str(endpoint)] = Store(endpoint)
    return Rules(Guards(_stores[str(endpoint)], None), Policies(None))


@lru_cache(maxsize=1)
def _eager_rules() -> Rules:
    # Decorators only: a test run seldom has the variables that the config needs.
    return Rules(MemoryGuards(), Policies(None))


@lru_cache(maxsize=1)
def _project_rules(project: Project) -> Rules:
    if not project.has_store:  # a key on one host would not stop a duplicate on another
        raise ConfigError(f"This code has an idempotency key, so it did not run. {NEEDS_A_STORE}")
    return Rules(Guards(project.store, project.config), Policies(project.config))


def decide(key: str, *, happened: bool) -> None:
    """Settle a key in doubt whose job is not in `watchbill failed list`. Any other key is left as it is."""
    find_rules(find_context()).guards.decide(key, happened)

"""Supervisors, wait-time alerts and job policies for Celery and RQ.

Names load on first use, so importing this needs neither framework and opens no connection.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from watchbill.adapters.commit.pending import DispatchError as DispatchError
    from watchbill.adapters.decorators.context_lookup import decide as decide
    from watchbill.adapters.decorators.decorators import idempotent as idempotent
    from watchbill.adapters.decorators.decorators import policy as policy
    from watchbill.adapters.decorators.once import once as once
    from watchbill.adapters.install import install as install
    from watchbill.adapters.projects.current import metrics as metrics
    from watchbill.core.errors import ConfigError as ConfigError
    from watchbill.core.errors import WatchbillError as WatchbillError
    from watchbill.core.policies.current import current_key as current_key
    from watchbill.core.policies.current import may_retry as may_retry
    from watchbill.core.policies.verdicts import RefusedError as RefusedError

_HOMES = {
    "metrics": "adapters.projects.current",
    "install": "adapters.install",
    "ConfigError": "core.errors",
    "DispatchError": "adapters.commit.pending",
    "WatchbillError": "core.errors",
    "idempotent": "adapters.decorators.decorators",
    "policy": "adapters.decorators.decorators",
    "once": "adapters.decorators.once",
    "decide": "adapters.decorators.context_lookup",
    "current_key": "core.policies.current",
    "may_retry": "core.policies.current",
    "RefusedError": "core.policies.verdicts",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("watchbill.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'watchbill' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"watchbill.{_HOMES[name]}"), name)
    return value

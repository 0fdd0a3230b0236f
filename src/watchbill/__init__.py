"""Supervisors, wait-time alerts and job policies for Celery and RQ.

Names load on first use, so importing this needs neither framework and opens no connection.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from watchbill.adapters.commit import DispatchError as DispatchError
    from watchbill.core.errors import ConfigError as ConfigError
    from watchbill.core.errors import WatchbillError as WatchbillError

_HOMES = {
    "ConfigError": "core.errors",
    "DispatchError": "adapters.commit",
    "WatchbillError": "core.errors",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'watchbill' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"watchbill.{_HOMES[name]}"), name)
    return value

"""Finding a framework's code by name. Each module is imported on first use; protocol/framework.py describes them."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, overload

from watchbill.core.config.frameworks import FRAMEWORKS

if TYPE_CHECKING:  # a web process should not pay for these imports
    from watchbill.adapters.protocol import framework

NAMES = tuple(FRAMEWORKS)


@overload
def module(adapter: str, name: Literal["application"]) -> "framework.Application": ...
@overload
def module(adapter: str, name: Literal["pool"]) -> "framework.Pool": ...
@overload
def module(adapter: str, name: Literal["install"]) -> "framework.Install": ...
@overload
def module(adapter: str, name: Literal["listing"]) -> "framework.Listing": ...
@overload
def module(adapter: str, name: Literal["observer"]) -> "framework.Observing": ...
@overload
def module(adapter: str, name: Literal["doctor"]) -> "framework.Doctor": ...
@overload
def module(adapter: str, name: Literal["init.connections"]) -> "framework.Init": ...
@overload
def module(adapter: str, name: Literal["sender"]) -> "framework.Sender": ...
@overload
def module(adapter: str, name: Literal["call_context"]) -> "framework.Calls": ...
@overload
def module(adapter: str, name: Literal["schedules.source"]) -> "framework.Schedules": ...
def module(adapter: str, name: str) -> Any:
    return import_module(f"{__package__}.{adapter}.{name}")


def imported() -> Iterator[str]:
    """The frameworks that the application has imported. RQ comes first: its job may run a Celery task eagerly."""
    return (name for name in reversed(NAMES) if name in sys.modules)

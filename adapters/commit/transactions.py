"""The transactions that the running code is inside, in whichever database libraries the application imports."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from watchbill.adapters.commit import in_django, in_sqlalchemy
from watchbill.adapters.commit.pending import Join, sending
from watchbill.adapters.loading.patching import on_import

FEATURE = "After-commit dispatch is off"

_sources: list[Callable[[], Iterable[Join]]] = []


@cache
def track_transactions() -> None:
    on_import("django.db.backends.base.base", _track_django, FEATURE)
    on_import("sqlalchemy", _track_sqlalchemy, FEATURE)
    on_import("sqlalchemy.orm", in_sqlalchemy.patch_orm, FEATURE)


def _track_django(base: Any) -> None:
    in_django.patch(base)
    _sources.append(in_django.open_transactions)


def _track_sqlalchemy(sqlalchemy: Any) -> None:
    in_sqlalchemy.patch_core(sqlalchemy)
    _sources.append(in_sqlalchemy.open_transactions)


def open_transactions() -> list[Join]:
    """What a job dispatched now has to wait for."""
    if sending.get():
        return []
    return [join for source in _sources for join in source()]

"""One thing that the doctor found."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

Severity = Literal["error", "warning", "info"]

_NAMED = 4


class Finding(BaseModel, frozen=True):
    code: str
    severity: Severity
    message: str
    fix: str


def listing(names: Iterable[str]) -> str:
    """A few names for a sentence, however many there are."""
    names = sorted(set(names))
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more

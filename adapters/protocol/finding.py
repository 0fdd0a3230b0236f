"""One thing that the doctor found."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from watchbill.core.figures import some

Severity = Literal["error", "warning", "info"]


class Finding(BaseModel, frozen=True):
    code: str
    severity: Severity
    message: str
    fix: str


def listing(names: Iterable[str]) -> str:
    return some(sorted(set(names)), 4)

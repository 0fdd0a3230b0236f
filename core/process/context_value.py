"""A context variable's value for the length of a block."""

from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")


class ContextValue(Generic[T]):
    """A class, since every job enters several, and a generator's context manager costs three times as much."""

    __slots__ = ("_mark", "_value", "_variable")

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._mark = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._mark)

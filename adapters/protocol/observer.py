"""What an adapter can tell of the jobs of stock workers, which record nothing for us."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from watchbill.core.job import JobRun
from watchbill.core.status import QueueStatus


class Sighting(NamedTuple):
    run: JobRun  # its error is not masked yet, and it has no arguments or tags
    payload: Mapping[str, Any]  # as MessageFormat.payload gives it


class Observer(Protocol):
    rest: float  # seconds between looks
    looks_back: bool  # whether it can learn of what ended before its first look

    def look(self, queues: Sequence[QueueStatus]) -> list[Sighting]:
        """The attempts that have ended since the last look."""

    def stored(self) -> None:
        """Those attempts are recorded, so whoever looks next need not report them."""

    def running(self) -> list[Sighting] | None:
        """The jobs that have started, if only this observer can know them, and it is hearing of them."""

    def close(self) -> None: ...

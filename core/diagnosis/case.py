"""What goes into a diagnosis, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, field_validator

from watchbill.core.diagnosis.stretches import Split, split
from watchbill.core.fleet import SupervisorState
from watchbill.core.metrics import Point, SlowCalls
from watchbill.core.status import QueueStatus

Cause = Literal[
    "no_workers",
    "paused",
    "stuck_workers",
    "under_provisioned",
    "slower_jobs",
    "head_of_line",
    "retry_storm",
    "downstream_saturated",
    "unknown",
]
Figures = dict[str, int | float | str | None]


class Diagnosis(BaseModel):
    cause: Cause
    evidence: str
    fix: str
    figures: Figures = {}  # rates are per minute

    @field_validator("figures")
    @classmethod
    def _rounded(cls, figures: Figures) -> Figures:
        return {name: round(value, 3) if isinstance(value, float) else value for name, value in figures.items()}


@dataclass(frozen=True)
class Case:
    """One queue now and lately. Only `queue` is needed; each of the rest lets more causes be told apart."""

    queue: QueueStatus
    points: Sequence[Point] = ()
    jobs: Mapping[str, Sequence[Point]] = field(default_factory=dict)  # the series of the main job classes
    waiting: Mapping[str, int] = field(default_factory=dict)  # the classes in a sample of the waiting jobs
    slow_calls: Sequence[SlowCalls] = ()
    supervisors: Sequence[SupervisorState] = ()  # the running ones that list the queue
    configured: Sequence[str] = ()  # the names of those that the config gives it

    @cached_property
    def whole(self) -> Split:
        return split(self.points, self.points)

    @cached_property
    def classes(self) -> dict[str, Split]:
        return {job: split(points, self.points) for job, points in self.jobs.items()}

    @property
    def live(self) -> list[SupervisorState]:
        return [state for state in self.supervisors if not state.silent and state.state != "failing"]

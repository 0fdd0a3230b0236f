"""What goes into a diagnosis, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, computed_field, field_validator

from watchbill.core.diagnosis.actions import Action
from watchbill.core.diagnosis.baseline import Split, split
from watchbill.core.diagnosis.outages import Outage
from watchbill.core.fleet.controls import Pause
from watchbill.core.fleet.roster import SupervisorState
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
    "redis_outage",
    "unknown",
]
Figures = dict[str, int | float | str | None]


class Diagnosis(BaseModel):
    cause: Cause
    evidence: str
    actions: list[Action] = []
    figures: Figures = {}  # rates are per minute

    @computed_field  # type: ignore[prop-decorator]
    @property
    def fix(self) -> str:
        return " ".join(action.text for action in self.actions)

    def model_post_init(self, _: object) -> None:
        for action in self.actions:
            if action.processes is not None:
                self.figures["processes_needed"] = action.processes

    @field_validator("figures")
    @classmethod
    def _rounded(cls, figures: Figures) -> Figures:
        return {name: round(value, 3) if isinstance(value, float) else value for name, value in figures.items()}


@dataclass(frozen=True)
class Case:
    """One queue now and lately. Only `queue` is needed; each of the rest lets more causes be told apart.

    The series are for judging. A figure that `queue` has is quoted from `queue`, as the rest of the message does.
    """

    queue: QueueStatus
    points: Sequence[Point] = ()
    jobs: Mapping[str, Sequence[Point]] = field(default_factory=dict)  # the series of the main job classes
    waiting: Mapping[str, int] = field(default_factory=dict)  # the classes in a sample of the waiting jobs
    slow_calls: Sequence[SlowCalls] = ()
    supervisors: Sequence[SupervisorState] = ()  # the running ones that list the queue
    configured: Sequence[str] = ()  # the names of those that the config gives it
    pauses: Sequence[Pause] | None = None  # those that cover it
    outage: Outage | None = None
    at: float = 0  # when `queue` was read
    earlier_slowest_ms: float | None = None  # on the day before, of the classes that have not ended lately
    calls: Sequence[tuple[str, str]] = ()  # a sample of its jobs: the class of each, and its masked arguments

    @cached_property
    def whole(self) -> Split:
        return split(self.points, self.points)

    @cached_property
    def classes(self) -> dict[str, Split]:
        return {job: split(points, self.points) for job, points in self.jobs.items()}

    @property
    def live(self) -> list[SupervisorState]:
        return [state for state in self.supervisors if not state.silent and state.state != "failing"]

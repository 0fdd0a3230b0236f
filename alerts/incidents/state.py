"""What is stored about incidents, and the notifications that tell of them. Both tolerate added fields."""

import uuid
from typing import NamedTuple

from pydantic import AliasChoices, BaseModel, Field

from watchbill.alerts.alert import Alert
from watchbill.alerts.detect.findings import Loss
from watchbill.alerts.incidents.chart_marks import Mark


class Incident(BaseModel):
    """Pending until `opened_at`, then open, and remembered for a while after `closed_at` to notice flapping."""

    alert: Alert
    first_seen: float
    last_seen: float
    opened_at: float | None = None
    clear_since: float | None = None
    closed_at: float | None = None
    flaps: int = 0
    told: dict[str, str] = {}  # destination, to the id of the notification that announced it there
    told_at: float = 0
    told_count: int = 0
    told_newest_at: float | None = None
    updates: int = 0  # messages about further jobs
    was_muted: bool = False  # since it was last told
    unconfirmed: bool = False  # the last message about it got no answer, or was refused
    cleared_again: bool = False  # its all-clear was repeated for that

    @property
    def is_open(self) -> bool:
        return self.opened_at is not None and self.closed_at is None

    @property
    def has_further_jobs(self) -> bool:
        """One job may have been retried or forgotten as another came, which leaves the count as it was."""
        newest, told = self.alert.newest_at, self.told_newest_at
        return (self.alert.count or 0) > self.told_count or bool(newest and told and newest > told)

    def note_told(self, destination: str, notification_id: str, at: float) -> None:
        self.updates += bool(self.told) and self.has_further_jobs
        self.told.setdefault(destination, notification_id)
        self.told_at, self.told_count, self.told_newest_at = at, self.alert.count or 0, self.alert.newest_at
        self.was_muted = self.unconfirmed = False


class Clock(NamedTuple):
    """How far the statuses' clock is ahead of one process's monotonic clock. A change in that is a step."""

    process: str
    lead: float


class State(BaseModel):
    at: float = 0
    incidents: dict[str, Incident] = {}
    losses: dict[str, Loss] = {}  # the last of each connection, and of the store
    clock: Clock | None = None

    def open_keys(self) -> frozenset[str]:
        return frozenset(key for key, incident in self.incidents.items() if incident.is_open)


class Notification(BaseModel):
    """One message for one destination. It holds no address or token."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    destination: str
    event: str  # "firing", "reminder", "resolved", or "edit": mark the message `thread` as over
    at: float
    environment: str | None = None
    alerts: list[Alert] = []
    thread: str | None = None  # the id of the notification that this one follows
    unanswered: int = 0  # times that it was sent and no answer came
    tried_at: float | None = None  # by the same clock as `at`, which need not be the sender's


class Thread(BaseModel):
    """Where a notification landed, so that later ones can reply to it and edit it."""

    channel: str
    ts: str
    notification: Notification = Field(
        validation_alias=AliasChoices("letter", "notification"), serialization_alias="letter"
    )


class Outcome(NamedTuple):
    """What a check leaves to be stored, together with the state that it changed."""

    notifications: list[Notification]
    marks: list[Mark]
    next_at: float  # when time alone will next change something

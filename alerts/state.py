"""What is stored about incidents, and the letters that tell of them. Both tolerate added fields."""

import uuid
from typing import NamedTuple

from pydantic import BaseModel, Field

from watchbill.alerts.alert import Alert
from watchbill.alerts.marks import Mark


class Incident(BaseModel):
    """Pending until `opened_at`, then open, and remembered for a while after `closed_at` to notice flapping."""

    alert: Alert
    first_seen: float
    last_seen: float
    opened_at: float | None = None
    clear_since: float | None = None
    closed_at: float | None = None
    flaps: int = 0
    told: dict[str, str] = {}  # destination, to the id of the letter that announced it there
    told_at: float = 0
    told_count: int = 0

    @property
    def is_open(self) -> bool:
        return self.opened_at is not None and self.closed_at is None


class State(BaseModel):
    at: float = 0
    incidents: dict[str, Incident] = {}

    def open_keys(self) -> frozenset[str]:
        return frozenset(key for key, incident in self.incidents.items() if incident.is_open)


class Letter(BaseModel):
    """One message for one destination. It holds no address or token."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    destination: str
    event: str  # "firing", "reminder", "resolved", or "edit": mark the message `thread` as over
    at: float
    environment: str | None = None
    alerts: list[Alert] = []
    thread: str | None = None  # the id of the letter that this one follows


class Thread(BaseModel):
    """Where a letter landed, so that later ones can reply to it and edit it."""

    channel: str
    ts: str
    letter: Letter


class Outcome(NamedTuple):
    """What a check leaves to be stored, together with the state that it changed."""

    letters: list[Letter]
    marks: list[Mark]
    next_at: float  # when time alone will next change something

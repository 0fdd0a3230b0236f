"""One thing that is wrong, as `status`, the dashboard and Slack all show it."""

import json

from pydantic import BaseModel

from watchbill.alerts.words import one_line

STORE = "store"  # stands for the store's Redis in Status.unreachable


class Alert(BaseModel):
    # Kind and severity are open text here, because a later release may store values that this one lacks.
    kind: str
    connection: str | None = None
    queue: str | None = None
    diagnosis: str | None = None
    severity: str = "warning"
    name: str | None = None  # of the rule or the supervisor
    job: str | None = None
    host: str | None = None
    message: str
    figures: str | None = None  # the queue's depth, rates and processes, in words
    evidence: str | None = None  # for the diagnosis
    fix: str | None = None
    count: int | None = None  # jobs that each need a decision; a rise is announced
    url: str | None = None
    since: float
    muted: bool = False

    @property
    def key(self) -> str:
        """What makes two sightings the same incident."""
        return json.dumps([self.kind, self.connection, self.queue, self.name, self.job, self.host])

    @property
    def subject(self) -> str:
        """Where the fault is."""
        if self.queue is not None:
            return f"{self.connection}/{self.queue}" + (f", job {self.job}" if self.job else "")
        if self.host is not None:
            return f"{self.name} on {self.host}"
        return self.connection or "Watchbill"

    @property
    def title(self) -> str:
        """What the fault is."""
        if self.kind == "rule" and self.name:
            return self.name
        return _TITLES.get(self.kind, self.kind)

    @property
    def line(self) -> str:
        """The alert in one line that is safe for a terminal."""
        level = "muted" if self.muted else self.severity
        cause = f" Diagnosis: {self.diagnosis}." if self.diagnosis else ""
        return one_line(f"{level.upper()} {self.title}: {self.subject}. {self.message}{cause}")


_TITLES = {
    "long_wait": "Long wait",
    "predicted_wait": "Wait is rising",
    "overdue": "Held jobs are overdue",
    "failure_jump": "Jump in failures",
    "budget_spent": "Retry budget spent",
    "in_doubt": "Job in doubt",
    "no_traffic": "No traffic",
    "supervisor_silent": "Supervisor is silent",
    "supervisor_failing": "Workers cannot boot",
    "redis_unreachable": "Redis is unreachable",
    "test": "Test alert",
}

"""One thing that is wrong, as `status`, the dashboard and Slack all show it."""

import hashlib
import json

from pydantic import BaseModel, field_validator

from watchbill.core.figures import one_line

STORE = "store"  # stands for the store's Redis in Status.unreachable
REDIS_FULL = "Redis is full"
FULL = "full"  # the name of a `redis_unreachable` alert about a Redis that answers, and refuses writes
MAX_NAME = 500
MAX_MESSAGE = 3000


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
    newest_at: float | None = None  # when the last of those jobs failed; a later one is announced
    job_ids: list[str] | None = None  # of those that the message names
    peak_wait_s: float | None = None  # the longest wait that was seen during the incident
    wait_exact: bool = True  # if not, that is a lower bound
    ended_at: float | None = None  # in an all-clear: when the fault was first seen to be gone
    url: str | None = None
    since: float
    muted: bool = False

    @field_validator("queue", "name", "job", "host")
    @classmethod
    def _short_name(cls, name: str | None) -> str | None:
        return name and short_name(name)

    @field_validator("message")
    @classmethod
    def _short_message(cls, message: str) -> str:
        return message[:MAX_MESSAGE]

    @property
    def key(self) -> str:
        """What makes two sightings the same incident."""
        return json.dumps([self.kind, self.connection, self.queue, self.name, self.job, self.host])

    @property
    def subject(self) -> str:
        """Where the fault is."""
        if self.queue is not None:
            return f"{self.connection}/{self.queue}" + (f", job {self.job}" if self.job else "")
        if self.kind == "missed_run":
            return f"{self.name}" + (f", job {self.job}" if self.job != self.name else "")
        if self.host is not None:
            return f"{self.name} on {self.host}"
        return self.connection or "Watchbill"

    @property
    def title(self) -> str:
        """What the fault is."""
        if self.kind == "rule" and self.name:
            return self.name
        if self.kind == "redis_unreachable" and self.message.startswith(REDIS_FULL):
            return REDIS_FULL
        return _TITLES.get(self.kind, self.kind)

    @property
    def line(self) -> str:
        """The alert in one line that is safe for a terminal."""
        level = "muted" if self.muted else self.severity
        cause = f" Diagnosis: {self.diagnosis}." if self.diagnosis else ""
        return one_line(f"{level.upper()} {self.title}: {self.subject}. {self.message}{cause}")


def short_name(name: str) -> str:
    """Producers choose names, and alerts store them. Two that differ only past the cut stay apart."""
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - 9]}…{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


_TITLES = {
    "long_wait": "Long wait",
    "predicted_wait": "Wait is rising",
    "overdue": "Held jobs are overdue",
    "failure_jump": "Jump in failures",
    "budget_spent": "Retry budget spent",
    "in_doubt": "Job in doubt",
    "crashed": "Job crashed",
    "failed_list_full": "The failed list is full",
    "wait_unknown": "Wait is unknown",
    "missed_run": "Missed run",
    "no_traffic": "No traffic",
    "supervisor_silent": "Supervisor is silent",
    "supervisor_failing": "Workers cannot boot",
    "redis_unreachable": "Redis is unreachable",
    "broker_unreachable": "RabbitMQ is unreachable",
    "broker_alarm": "RabbitMQ blocks new jobs",
    "data_lost": "Redis lost its data",
    "too_many_alerts": "Too many alerts",
    "test": "Test alert",
}

"""What one look at the system found, and what it could not see."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from pydantic import BaseModel

from watchbill.alerts import words
from watchbill.alerts.alert import FULL, STORE, Alert, short_name
from watchbill.core.config import Config
from watchbill.core.status import QueueStatus, Status

_CRITICAL = {
    *("in_doubt", "crashed", "failed_list_full"),
    *("supervisor_silent", "supervisor_failing", "redis_unreachable", "data_lost", "too_many_alerts"),
    *("broker_unreachable", "broker_alarm"),
}
_PAGES = {
    "in_doubt": "/in-doubt",
    "failed_list_full": "/failed",
    "missed_run": "/schedules",
    "supervisor_silent": "/supervisors",
    "supervisor_failing": "/supervisors",
}

Place = tuple[str, str | None, str | None]  # kind, connection, queue
Peaks = dict[tuple[str, str], float]  # the longest wait, by connection and queue


class Loss(BaseModel):
    """A Redis that was wiped, or came back empty or from a snapshot."""

    token: str  # the same for every checker that notices it
    at: float
    jobs: int = 0  # waiting, held or running when it was last seen
    queues: list[str] = []  # the fullest then


@dataclass
class Findings:
    config: Config
    status: Status
    open_keys: frozenset[str] = frozenset()  # the incidents that were open beforehand
    losses: dict[str, Loss] = field(default_factory=dict)
    peaks: Peaks = field(default_factory=dict)  # from the samples since the last check
    alerts: dict[str, Alert] = field(default_factory=dict)
    must_last: dict[str, float] = field(default_factory=dict)  # by key: seconds before it counts
    blind_kinds: set[str] = field(default_factory=set)  # their detector failed
    unknown: set[Place] = field(default_factory=set)
    unjudged: set[str] = field(default_factory=set)  # keys of alerts that may or may not hold
    near: set[Place] = field(default_factory=set)  # healthy, but not by much
    void: set[Place] = field(default_factory=set)  # turned off, or overtaken by a worse alert: no all-clear is owed
    more_coming: bool = False  # other queues are about to cross their thresholds

    def queues(self) -> Iterator[QueueStatus]:
        return (queue for queue in self.status.queues if queue.connection not in self.status.unreachable)

    def connections(self) -> list[str]:
        return [name for name in self.config.connections if name not in self.status.unreachable]

    def alert(self, kind: str, message: str, on: QueueStatus | None = None, **fields: Any) -> Alert:
        """An alert with what every one of its kind and queue has filled in."""
        chosen = next((value for name, value in self.config.alerts.severity.items() if name == kind), None)
        given: dict[str, Any] = {
            "severity": chosen or ("critical" if kind in _CRITICAL else "warning"),
            "since": self.status.at,
            "wait_exact": all(queue.wait_exact for queue in ([on] if on else self.status.queues)),
        }
        if on is not None:
            given |= {"connection": on.connection, "queue": on.queue, "figures": words.figures(on)}
        alert = Alert(kind=kind, message=message, **(given | fields))
        if base := self.config.dashboard.url:
            alert.url = base.rstrip("/") + _page(alert)
        return alert

    def add(self, alert: Alert, must_last: float = 0) -> None:
        self.alerts[alert.key] = alert
        self.must_last[alert.key] = must_last

    def cannot_judge(self, alert: Alert) -> bool:
        """Whether the absence of this alert proves nothing."""
        if alert.kind == "redis_unreachable" and alert.name != FULL:
            return False
        down = self.status.unreachable
        unread = STORE in down or alert.connection in down or alert.kind in self.blind_kinds
        return unread or place(alert) in self.unknown or alert.key in self.unjudged

    def no_longer_checks(self, alert: Alert) -> bool:
        """Whether its connection or rule has left the config, which is no recovery."""
        if alert.kind == "rule" and all(short_name(rule.name) != alert.name for rule in self.config.alerts.rules):
            return True
        return alert.connection not in (None, *self.config.connections)

    def lost_since(self, alert: Alert, seen: float) -> bool:
        """Whether this alert may have gone only because Redis has lost its data since it was last `seen`."""
        if alert.kind == "redis_unreachable":
            # With no job lost, that it answers again is still good news.
            loss = self.losses.get(alert.connection or STORE)
            return bool(loss and loss.jobs and loss.at >= seen)
        return any(loss.at >= seen for name, loss in self.losses.items() if name in (STORE, alert.connection))


def note_peaks(peaks: Peaks, status: Status) -> None:
    for row in status.queues:
        if row.wait_s is not None:
            where = row.connection, short_name(row.queue)
            peaks[where] = max(peaks.get(where, 0), row.wait_s)


def place(alert: Alert) -> Place:
    return alert.kind, alert.connection, alert.queue


def _page(alert: Alert) -> str:
    """The path of the dashboard's page about it."""
    if alert.job_ids and alert.count == 1:
        return "/job?" + urlencode({"connection": alert.connection, "id": alert.job_ids[0]}, quote_via=quote)
    if alert.kind in _PAGES or alert.connection is None or alert.queue is None:
        return _PAGES.get(alert.kind, "/incidents")
    query = urlencode({"connection": alert.connection, "queue": alert.queue}, quote_via=quote)
    if alert.kind == "crashed":
        return f"/failed?{query}&reason=crashed"
    # Browsers and proxies rewrite these in a path.
    if not alert.subject.isprintable() or "\\" in alert.subject or {"", ".", ".."} & {*alert.subject.split("/")}:
        return f"/queue?{query}"
    return f"/queues/{quote(alert.connection, safe='')}/{quote(alert.queue, safe='')}"

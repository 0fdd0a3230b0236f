"""What one look at the system found, and what it could not see."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from watchbill.alerts import words
from watchbill.alerts.alert import STORE, Alert
from watchbill.core.config import Config
from watchbill.core.status import QueueStatus, Status

_CRITICAL = {"in_doubt", "supervisor_silent", "supervisor_failing", "redis_unreachable"}

Place = tuple[str, str | None, str | None]  # kind, connection, queue


@dataclass
class Survey:
    config: Config
    status: Status
    open_keys: frozenset[str] = frozenset()  # the incidents that were open beforehand
    alerts: dict[str, Alert] = field(default_factory=dict)
    must_last: dict[str, float] = field(default_factory=dict)  # by key: seconds before it counts
    blind_kinds: set[str] = field(default_factory=set)  # their detector failed
    unknown: set[Place] = field(default_factory=set)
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
        }
        if on is not None:
            given |= {"connection": on.connection, "queue": on.queue, "figures": words.figures(on)}
            if base := self.config.dashboard.url:
                given["url"] = f"{base.rstrip('/')}/queues/{quote(on.connection, safe='')}/{quote(on.queue, safe='')}"
        return Alert(kind=kind, message=message, **(given | fields))

    def add(self, alert: Alert, must_last: float = 0) -> None:
        self.alerts[alert.key] = alert
        self.must_last[alert.key] = must_last

    def cannot_judge(self, alert: Alert) -> bool:
        """Whether the absence of this alert proves nothing."""
        if alert.kind == "redis_unreachable":
            return False
        down = self.status.unreachable
        return (
            STORE in down or alert.connection in down or alert.kind in self.blind_kinds or place(alert) in self.unknown
        )


def place(alert: Alert) -> Place:
    return alert.kind, alert.connection, alert.queue

"""When incidents opened and closed, for marks on charts."""

from typing import Self

from pydantic import BaseModel

from watchbill.alerts.alert import Alert
from watchbill.core.redis.store import Store

MAX_MARKS = 5000
RETENTION = 30 * 86400


class Mark(BaseModel):
    at: float
    event: str  # "firing" or "resolved"
    kind: str
    connection: str | None = None
    queue: str | None = None
    severity: str
    title: str
    subject: str

    @classmethod
    def of(cls, alert: Alert, event: str, at: float) -> Self:
        shared = alert.model_dump(include={"kind", "connection", "queue", "severity"})
        return cls(at=at, event=event, title=alert.title, subject=alert.subject, **shared)


def writes(store: Store, marks: list[Mark]) -> list[tuple[str | float, ...]]:
    """The commands that record them."""
    key = store.key("alerts", "history")
    added = [("ZADD", key, mark.at, mark.model_dump_json()) for mark in marks]
    return [*added, ("ZREMRANGEBYRANK", key, 0, -MAX_MARKS - 1), ("EXPIRE", key, RETENTION)] if marks else []


def history(store: Store, since: float) -> list[Mark]:
    """Oldest first."""
    texts = store.redis.zrangebyscore(store.key("alerts", "history"), since, "+inf")
    return [Mark.model_validate_json(text) for text in texts]

"""When incidents opened and closed, for marks on charts."""

from typing import Self

from pydantic import BaseModel
from redis.client import Pipeline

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


def record(pipe: Pipeline, store: Store, marks: list[Mark]) -> None:
    if marks:
        key = store.key("alerts", "history")
        pipe.zadd(key, {mark.model_dump_json(): mark.at for mark in marks})
        pipe.zremrangebyrank(key, 0, -MAX_MARKS - 1).expire(key, RETENTION)


def history(store: Store, since: float) -> list[Mark]:
    """Oldest first."""
    texts = store.redis.zrangebyscore(store.key("alerts", "history"), since, "+inf")
    return [Mark.model_validate_json(text) for text in texts]

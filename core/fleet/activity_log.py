"""The log of who did what, written by the dashboard and by the commands that change something."""

from pydantic import BaseModel

from watchbill.core.job import clean_name
from watchbill.core.redis.store import Store

KEPT = 1000
MAX_TARGET = 600
RETENTION = 90 * 86400


class Entry(BaseModel):
    at: float
    who: str
    action: str
    target: str


class ActivityLog:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._key = store.key("audit")

    def record(self, who: str, action: str, target: str) -> None:
        """`action` is a verb such as "pause"; `target` is what it was done to, in words."""
        target = target[:MAX_TARGET].encode(errors="replace").decode()
        entry = Entry(at=self.store.now(), who=clean_name(who), action=clean_name(action), target=target)
        key = self._key
        self.store.write(
            ("LPUSH", key, entry.model_dump_json()), ("LTRIM", key, 0, KEPT - 1), ("EXPIRE", key, RETENTION)
        )

    def entries(self, limit: int = 50, offset: int = 0) -> list[Entry]:
        """Newest first."""
        texts = self.store.redis.lrange(self._key, offset, offset + limit - 1)
        return [Entry.model_validate_json(text) for text in texts]

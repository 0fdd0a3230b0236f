"""One message of Celery's event exchange, from either kind of broker."""

import json
from typing import Any, NamedTuple

# The routing keys that we read. A worker sends several events of its tasks at once as task.multi.
KINDS = (
    *(f"task.{kind}" for kind in ("multi", "sent", "received", "started", "succeeded", "failed", "retried")),
    *("task.revoked", "task.rejected", "worker.online", "worker.heartbeat", "worker.offline"),
)


class Message(NamedTuple):
    headers: dict[str, Any]
    content_type: str
    body: bytes | str

    def events(self) -> list[Any]:
        """Raises ValueError unless it is JSON: decoding any other could run code."""
        if self.content_type != "application/json":
            raise ValueError("it is not JSON")
        found = json.loads(self.body)
        return found if isinstance(found, list) else [found]

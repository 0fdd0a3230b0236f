"""What an application's settings say of its events and its remote control. A bare URL has Celery's defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

# A header on the events of workers that record their jobs themselves: "run" or "own".
RECORDED_BY = "watchbill_recorded_by"


@dataclass(frozen=True)
class EventSettings:
    exchange: str = "celeryev"
    control_exchange: str = "celery"
    serializer: str = "json"  # of a command
    fanout: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the transport options that name channels
    routes: Mapping[str, str] = field(default_factory=dict, hash=False)  # a job's name or a pattern, to its queue
    default_queue: str | None = None

    def queue_of(self, job: str, served: set[str]) -> str | None:
        """Events do not say which of its queues a worker took a job from."""
        if len(served) == 1:
            return next(iter(served))
        patterns = (queue for pattern, queue in self.routes.items() if fnmatchcase(job, pattern))
        routed = self.routes.get(job) or next(patterns, None)
        # A queue that no route leads to is chosen by callers, so any job may have come from it.
        if not routed and served <= {self.default_queue, *self.routes.values()}:
            routed = self.default_queue
        return routed if routed in served else None

"""What is known about the place in which some code is running."""

import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from watchbill.core.policies.policy import Policy
from watchbill.core.redis.endpoint import Endpoint


class Serializer(Protocol):
    """The application's own: an RQ job's `serializer`, or adapters.celery.attempt.results.ResultSerializer."""

    def dumps(self, value: Any, /) -> bytes: ...
    def loads(self, data: bytes, /) -> Any: ...


@dataclass(frozen=True)
class CallContext:
    """The defaults describe a direct call."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    name: str | None = None
    func: Callable[..., Any] | None = None  # the job's function
    receiver: object = None  # the `self` of a bound task or method
    dispatched_at: float | None = field(default_factory=time.time)
    on_worker: bool = False
    eager: bool = False  # the framework is in a mode that is meant for tests, with no Redis
    endpoint: Callable[[], Endpoint] | None = None  # the framework's own Redis
    serializer: Serializer | None = None
    retry: Callable[[Policy, Exception], None] | None = None  # has the framework try the job again, or not
    timed: Callable[[float], AbstractContextManager[object]] | None = None  # raises the framework's timeout
    redelivered: Callable[[], None] | None = None  # told when this very job has succeeded before

"""Where and how RQ keeps its queues."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from watchbill.adapters.rq.queues.keys import Keys
from watchbill.adapters.rq.queues.messages import RQMessages
from watchbill.core.connection import Connection
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.scripts import lua


@dataclass(frozen=True)
class RQTransport:
    endpoint: Endpoint
    key_prefix: str = "rq"
    queues: tuple[str, ...] = ()
    changed_keys: Mapping[str, str] = field(default_factory=dict, hash=False)

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.key_prefix, self.changed_keys)

    @cached_property
    def dialect(self) -> str:
        return self.keys.lua + lua(__package__, "dialect") + lua(__package__, "failed")

    def lists(self, queue: str) -> list[str]:
        return [self.keys("queue", queue)]

    def connection(self) -> Connection:
        return Connection.on_redis("rq", self, RQMessages(), f"{__package__}.reader:RQReader")

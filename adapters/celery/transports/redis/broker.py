"""Where and how a Celery application keeps its queues."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from redis import Redis

from watchbill.adapters.celery import messages
from watchbill.core.job import JobInfo
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.scripts import lua

if TYPE_CHECKING:
    from watchbill.core.waits.reader import Reader


@dataclass(frozen=True)
class CeleryBroker:
    """The defaults are kombu's."""

    name: str
    endpoint: Endpoint
    key_prefix: str = ""
    queues: tuple[str, ...] = ()
    sep: str = "\x06\x16"
    priority_steps: tuple[int, ...] = (0, 3, 6, 9)
    unacked_key: str = "unacked"
    unacked_index_key: str = "unacked_index"
    acks_late: bool = False  # task_acks_late
    acks_otherwise: frozenset[str] = frozenset()  # the tasks whose own acks_late differs from it
    remote_control: bool = True  # worker_enable_remote_control

    @property
    def adapter(self) -> str:
        return "celery"

    @property
    def dialect(self) -> str:
        return lua(__package__, "dialect")

    @property
    def changed_keys(self) -> Mapping[str, str]:
        return {}

    def lists(self, queue: str) -> list[str]:
        base = self.key_prefix + queue
        return [f"{base}{self.sep}{step}" if step else base for step in self.priority_steps]

    def bindings_key(self, exchange: str) -> str:
        return f"{self.key_prefix}_kombu.binding.{exchange}"

    def is_acked_late(self, job: str) -> bool:
        """Whether a stock worker keeps this job in `unacked` while it runs."""
        return self.acks_late != (job in self.acks_otherwise)

    def reader(self, redis: Redis, namespace: str) -> "Reader":
        from watchbill.adapters.celery.transports.redis.reader import (
            CeleryReader,  # only the processes that watch need it
        )

        return CeleryReader(self, redis, namespace)

    def describe(self, item: bytes, data: dict[bytes, bytes]) -> JobInfo:
        return messages.describe(item)

    def payload(self, item: bytes, data: dict[bytes, bytes]) -> dict[str, Any]:
        return messages.payload(item)

    def afresh(self, item: bytes) -> bytes:
        return messages.afresh(item)

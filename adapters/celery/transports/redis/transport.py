"""Where and how a Celery application keeps its queues."""

from collections.abc import Mapping
from dataclasses import dataclass

from watchbill.adapters.celery.messages import CeleryMessages
from watchbill.core.connection import Connection
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.scripts import lua


@dataclass(frozen=True, kw_only=True)
class BaseTransport:
    """What is the same on RabbitMQ, where supervisors also take Celery's messages from a list in Redis."""

    queues: tuple[str, ...] = ()
    acks_late: bool = False  # task_acks_late
    acks_otherwise: frozenset[str] = frozenset()  # the tasks whose own acks_late differs from it
    remote_control: bool = True  # worker_enable_remote_control

    dialect = lua(__package__, "dialect")

    @property
    def changed_keys(self) -> Mapping[str, str]:
        return {}

    def is_acked_late(self, job: str) -> bool:
        """Whether a stock worker leaves this job unacknowledged while it runs."""
        return self.acks_late != (job in self.acks_otherwise)


@dataclass(frozen=True)
class CeleryTransport(BaseTransport):
    """The defaults are kombu's."""

    endpoint: Endpoint
    key_prefix: str = ""
    sep: str = "\x06\x16"
    priority_steps: tuple[int, ...] = (0, 3, 6, 9)
    unacked_key: str = "unacked"
    unacked_index_key: str = "unacked_index"
    other_servers: tuple[Endpoint, ...] = ()  # the rest of a broker_url that is a failover list

    def lists(self, queue: str) -> list[str]:
        base = self.key_prefix + queue
        return [f"{base}{self.sep}{step}" if step else base for step in self.priority_steps]

    def bindings_key(self, exchange: str) -> str:
        return f"{self.key_prefix}_kombu.binding.{exchange}"

    def connection(self) -> Connection:
        return Connection.on_redis("celery", self, CeleryMessages(), f"{__package__}.reader:CeleryReader")

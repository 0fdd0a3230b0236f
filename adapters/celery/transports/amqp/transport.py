"""A Celery application's queues on RabbitMQ, and the inbox in Redis through which supervisors take their jobs."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote

from watchbill.adapters.celery.messages import CeleryMessages
from watchbill.adapters.celery.transports.amqp.address import AmqpAddress
from watchbill.adapters.celery.transports.amqp.broker import RabbitMQ
from watchbill.adapters.celery.transports.amqp.management import Management
from watchbill.adapters.celery.transports.redis.transport import DIALECT
from watchbill.core.connection import Connection
from watchbill.core.redis.endpoint import Endpoint


@dataclass(frozen=True)
class AmqpTransport:
    address: AmqpAddress
    endpoint: Endpoint  # of the store, or NO_REDIS
    namespace: str
    queues: tuple[str, ...] = ()
    acks_late: bool = False  # task_acks_late
    acks_otherwise: frozenset[str] = frozenset()  # the tasks whose own acks_late differs from it
    remote_control: bool = True  # worker_enable_remote_control
    control_exchange: str = "celery"
    speaks_json: bool = True  # its workers accept JSON, and answer remote control in it
    management: Management | None = None

    @property
    def key_prefix(self) -> str:
        return f"{self.namespace}:inbox@{quote(self.address.identity, safe='')}:"

    @property
    def dialect(self) -> str:
        return DIALECT

    @property
    def changed_keys(self) -> Mapping[str, str]:
        return {}

    def lists(self, queue: str) -> list[str]:
        """The inbox is one list, since RabbitMQ has put its jobs in order of priority."""
        return [self.key_prefix + queue]

    def is_acked_late(self, job: str) -> bool:
        return self.acks_late != (job in self.acks_otherwise)

    def connection(self) -> Connection:
        reader = f"{__package__}.watching.reader:AmqpReader"
        return Connection.outside_redis("celery", RabbitMQ(self.address), self, CeleryMessages(), reader)

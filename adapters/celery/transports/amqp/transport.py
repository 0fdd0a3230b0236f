"""A Celery application's queues on RabbitMQ, and the inbox in Redis through which supervisors take their jobs."""

from dataclasses import dataclass
from urllib.parse import quote

from watchbill.adapters.celery.messages import CeleryMessages
from watchbill.adapters.celery.transports.amqp.address import AmqpAddress
from watchbill.adapters.celery.transports.amqp.broker import RabbitMQ
from watchbill.adapters.celery.transports.amqp.management import Management
from watchbill.adapters.celery.transports.redis.transport import BaseTransport
from watchbill.core.connection import Connection
from watchbill.core.ledger.address import LedgerAddress
from watchbill.core.redis.endpoint import Endpoint


@dataclass(frozen=True)
class AmqpTransport(BaseTransport):
    address: AmqpAddress
    endpoint: Endpoint  # of the store, or NO_REDIS
    namespace: str
    control_exchange: str = "celery"
    speaks_json: bool = True  # its workers accept JSON, and answer remote control in it
    management: Management | None = None

    @property
    def key_prefix(self) -> str:
        return f"{self.namespace}:inbox@{quote(self.address.identity, safe='')}:"

    def lists(self, queue: str) -> list[str]:
        """The inbox is one list, since RabbitMQ has put its jobs in order of priority."""
        return [self.key_prefix + queue]

    def connection(self) -> Connection:
        broker, reader = RabbitMQ(self.address), f"{__package__}.watching.reader:AmqpReader"
        # The ledger and the inbox are in the store. Two brokers that share a store never share them.
        ledger = LedgerAddress(self.endpoint, "celery", broker.identity)
        return Connection("celery", self, CeleryMessages(), ledger, reader, broker)

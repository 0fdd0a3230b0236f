"""RabbitMQ, as the core's `Broker`."""

from dataclasses import dataclass

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress


@dataclass(frozen=True)
class RabbitMQ:
    address: AmqpAddress

    @property
    def identity(self) -> str:
        return f"amqp://{self.address.identity}"

    def check(self) -> None:
        self.address.check()

    def __str__(self) -> str:
        return f"RabbitMQ at {self.address}"

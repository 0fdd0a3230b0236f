"""RabbitMQ, as the core's `Broker`. Its client is imported on first use."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress
from watchbill.core.errors import WatchbillError
from watchbill.core.transport.broker import Receiver, Sender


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

    def receiver(self, declarations: Mapping[str, Any]) -> Receiver:
        from watchbill.adapters.celery.transports.amqp.receiver import AmqpReceiver

        return AmqpReceiver(self.address, declarations)

    def sender(self) -> Sender:
        from watchbill.adapters.celery.transports.amqp.sender import AmqpSender

        return AmqpSender(self.address)

    def depth(self, queue: str) -> int:
        return self._count(lambda channel: channel.queue_declare(queue, passive=True).message_count)

    def purge(self, queue: str) -> int:
        return self._count(lambda channel: channel.queue_purge(queue))

    def _count(self, ask: Callable[[Any], int]) -> int:
        """0 if there is no such queue."""
        from amqp.exceptions import ChannelError

        from watchbill.adapters.celery.transports.amqp.link import AmqpLink, refusal

        with contextlib.closing(AmqpLink(self.address)) as link, link.talking():
            try:
                return ask(link.channel())
            except ChannelError as error:
                if error.reply_code == 404 and "no queue" in str(error):
                    return 0
                raise WatchbillError(refusal(self.address, error)) from None

"""Declaring a supervisor's queues before it starts, so that what RabbitMQ refuses is named at once."""

import contextlib
import uuid
from collections.abc import Mapping
from typing import Any

from amqp import Message
from amqp.exceptions import AccessRefused, ChannelError

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress, RefusedError
from watchbill.adapters.celery.transports.amqp.link import AmqpLink, refusal
from watchbill.core.errors import ConfigError, UnreachableError


def declare(node: Any, address: AmqpAddress, queues: Mapping[str, Any]) -> None:
    """Raises a WatchbillError for a set-up that cannot work. A broker that is only away is waited for, later."""
    if exclusive := [name for name, queue in queues.items() if queue.exclusive]:
        raise ConfigError(f"{exclusive[0]} is an exclusive queue, which only `celery worker` can serve.")
    try:
        link = AmqpLink(address)
    except RefusedError:
        raise
    except UnreachableError:
        return
    with contextlib.closing(link), contextlib.suppress(UnreachableError), link.talking():
        channel = link.channel()
        # One that ends with its consumer is left until there is one, or a failed start would leave it behind.
        for entity in (queue.exchange if queue.auto_delete else queue for queue in queues.values()):
            try:
                if entity:
                    entity(channel).declare()
            except ChannelError as error:
                if error.reply_code != 404:  # its node is down
                    raise ConfigError(refusal(address, error)) from None
        try:
            # The sidecar does this too, but a first job's retry could be delayed before its way back exists.
            for step in node.consumer.steps:
                if type(step).__name__ == "DelayedDelivery":
                    step.start(node.consumer)
            if node.app.conf.worker_enable_remote_control:
                _try_remote_control(node.app.control.mailbox.get_queue(node.hostname), channel)
            _try_publishing(link, channel)
        except AccessRefused as error:
            raise ConfigError(refusal(address, error)) from None


def _try_remote_control(queue: Any, channel: Any) -> None:
    try:
        queue(channel).declare()
    except AccessRefused:
        raise
    except ChannelError:
        pass  # during a reload, the old node of the same name has it


def _try_publishing(link: AmqpLink, channel: Any) -> None:
    """Retries, and jobs that we give back, go through the default exchange. This message goes to no queue."""
    link.socket.settimeout(1)  # a memory alarm blocks it, and must not keep the backlog from being drained
    channel.basic_publish(Message(b""), "", f"watchbill-permission-check-{uuid.uuid4().hex}")
    channel.basic_qos(0, 1, False)

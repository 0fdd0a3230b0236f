"""Turning what Celery publishes into a message for the outbox, without a word to the broker."""

import copy
from types import SimpleNamespace
from typing import Any

from amqp.serialization import dumps
from kombu import Producer
from kombu.transport.base import to_rabbitmq_queue_arguments
from kombu.transport.pyamqp import Channel

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress
from watchbill.adapters.celery.transports.amqp.envelope import DECLARE, IS_JOB, envelope_of, item_of


class _Recorder:
    """Stands for a channel."""

    prepare_message = Channel.prepare_message

    def __init__(self) -> None:
        self.connection = SimpleNamespace(client=SimpleNamespace(declared_entities=set()))
        self.declared: list[tuple[str, dict[str, Any]]] = []
        self.envelope: dict[str, Any] = {}

    def prepare_queue_arguments(self, arguments: Any, **options: Any) -> Any:
        return to_rabbitmq_queue_arguments(arguments, **options)

    def exchange_declare(self, **arguments: Any) -> None:
        self.declared.append(("exchange_declare", arguments))

    def queue_declare(self, **arguments: Any) -> tuple[str, int, int]:
        self.declared.append(("queue_declare", arguments))
        return arguments["queue"], 0, 0

    def queue_bind(self, **arguments: Any) -> None:
        self.declared.append(("queue_bind", arguments))

    def basic_publish(self, message: Any, **route: Any) -> None:
        # What AMQP cannot carry fails here, as it would for Celery.
        message._serialize_properties()
        dumps("ss", (route["exchange"], route["routing_key"]))
        body = message.body
        if isinstance(body, str):
            body = body.encode(message.properties.get("content_encoding") or "utf-8")
        known = {name: message.properties.get(name) for name, _ in message.PROPERTIES}
        self.envelope = envelope_of(body, {name: value for name, value in known.items() if value is not None}, route)


def is_to(address: AmqpAddress, connection: Any) -> bool:
    """Whether a kombu Connection is to this broker, as the same user."""
    if connection.transport.driver_type != "amqp":
        return False
    ours = {(each.host, each.vhost, each.user) for each in address.servers}
    place = connection.hostname or "localhost", connection.virtual_host or "/", connection.userid or "guest"
    return place in ours and int(connection.port or 0) in {0, *(each.port for each in address.servers)}


def captured(producer: Any, args: Any, kwargs: Any) -> bytes:
    """The outbox's message for `producer.publish(*args, **kwargs)`, to give to a ledger's `framework.send`."""
    recorder = _Recorder()
    defaults = producer.exchange, producer.routing_key, producer.serializer, producer.auto_declare, producer.compression
    stand_in = Producer(recorder, copy.copy(defaults[0]), *defaults[1:])
    publish = getattr(Producer.publish, "__wrapped__", Producer.publish)
    publish(stand_in, *args, **{**kwargs, "retry": False, "declare": list(kwargs.get("declare") or ())})
    body = args[0] if args else kwargs.get("body")
    is_job = "task" in recorder.envelope["headers"] or (isinstance(body, dict) and "task" in body)
    return item_of({**recorder.envelope, DECLARE: recorder.declared, IS_JOB: is_job})

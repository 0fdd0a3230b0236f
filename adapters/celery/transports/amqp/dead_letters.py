"""Dead-lettering a message that Celery rejects. RabbitMQ cannot, since it has had our acknowledgement."""

import logging
import time
from datetime import UTC, datetime
from typing import Any

from watchbill.adapters.celery.transports.amqp.envelope import item_of, read
from watchbill.adapters.celery.transports.amqp.management import Management
from watchbill.core.errors import UnreachableError

log = logging.getLogger("watchbill.worker")

Target = tuple[str, str | None]  # an exchange, and a routing key if it is not the message's own

_ASK_EVERY = 30
_known: dict[str, tuple[float, Target | None]] = {}


def target_of(queue: Any, management: Management | None) -> Target | None:
    """By the kombu Queue's arguments, or by a policy, which only the management API shows."""
    arguments = queue.queue_arguments or {}
    exchange = arguments.get("x-dead-letter-exchange")
    own = None if exchange is None else (exchange, arguments.get("x-dead-letter-routing-key"))
    ask_at, target = _known.get(queue.name, (0, own))
    if management and time.monotonic() >= ask_at:
        try:
            target = management.dead_letter_target(queue.name)
        except UnreachableError as error:
            log.warning("A policy that dead-letters the jobs of %s may be missed. %s", queue.name, error)
        _known[queue.name] = time.monotonic() + _ASK_EVERY, target
    return target


def rejected(item: bytes, queue: str, exchange: str, routing_key: str | None) -> bytes:
    """The message that RabbitMQ would have made of it, for the outbox."""
    envelope = read(item)
    headers, properties = envelope["headers"], envelope["properties"]
    route, deaths = properties["delivery_info"], list(headers.get("x-death") or ())
    death: dict[str, Any] = {"count": 0, "reason": "rejected", "queue": queue, "time": datetime.now(UTC)}
    death |= {"exchange": route["exchange"], "routing-keys": [route["routing_key"]]}
    if expiration := properties.pop("expiration", None):
        death["original-expiration"] = expiration
    death = next((each for each in deaths if (each["queue"], each["reason"]) == (queue, "rejected")), death)
    headers["x-death"] = [{**death, "count": death["count"] + 1}, *(each for each in deaths if each is not death)]
    for name, value in {"reason": "rejected", "queue": queue, "exchange": route["exchange"]}.items():
        headers.setdefault(f"x-first-death-{name}", value)
        headers[f"x-last-death-{name}"] = value
    if routing_key is not None:
        headers.pop("CC", None)
    properties.pop("user_id", None)
    properties["delivery_info"] = {
        "exchange": exchange,
        "routing_key": route["routing_key"] if routing_key is None else routing_key,
    }
    return item_of(envelope)

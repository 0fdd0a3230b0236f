"""An AMQP message as the envelope that kombu keeps on Redis, which the ledger and the workers read, and back again."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from amqp import Message
from kombu.utils.json import JSONEncoder, loads

# On what our outbox sends. If a confirm is lost the message is sent again, and this tells that it is a copy.
OUTBOX_ID = "watchbill_outbox_id"
# Beside a message that follows from a job: what Celery would have declared before it sent it.
DECLARE = "watchbill_declare"
IS_JOB = "watchbill_is_job"  # and not a result

_COUNTED_BY_BROKER = ("x-delivery-count", "x-acquired-count")
_NOT_PROPERTIES = ("application_headers", "content_type", "content_encoding")
_ENCODE = JSONEncoder(skipkeys=True, check_circular=False).encode


def _without(fields: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    kept = dict(fields)
    for name in names:
        kept.pop(name, None)
    return kept


def envelope_of(body: bytes | str, properties: Mapping[str, Any], delivery: Mapping[str, Any]) -> dict[str, Any]:
    """`properties` and `delivery` are as py-amqp gives them."""
    # The ledger's script puts its own "redelivered" first, which a later false one would cancel.
    route = {"redelivered": True} if delivery.get("redelivered") else {}
    headers = properties.get("application_headers") or {}
    return {
        "body": base64.b64encode(body.encode() if isinstance(body, str) else body).decode(),
        "content-encoding": properties.get("content_encoding"),
        "content-type": properties.get("content_type"),
        "headers": _without(headers, [OUTBOX_ID]),
        "properties": {
            **_without(properties, _NOT_PROPERTIES),
            "body_encoding": "base64",
            "delivery_tag": delivery.get("delivery_tag", 0),
            "delivery_info": {**route, "exchange": delivery["exchange"], "routing_key": delivery["routing_key"]},
        },
    }


def item_of(envelope: dict[str, Any]) -> bytes:
    return str(_ENCODE(envelope)).encode()


def read(item: bytes) -> Any:
    """kombu marks the values that JSON lacks, such as the times in x-death."""
    try:
        return loads(item)
    except (ValueError, TypeError):  # a producer's header only looks like such a mark
        return loads(item, object_hook=None)


def fingerprint(message: Any) -> bytes:
    """Receipts in the store are made of it, so it must not change. A quorum queue reorders the headers."""
    properties = dict(message.properties)
    headers = _without(properties.pop("application_headers", None) or {}, _COUNTED_BY_BROKER)
    digest = hashlib.sha256("".join(sorted(map(ascii, [*properties.items(), *headers.items()]))).encode())
    digest.update(message.body or b"")
    return digest.digest()[:16]


def message_of(envelope: dict[str, Any], headers: dict[str, Any]) -> Any:
    known = {name: envelope["properties"].get(name) for name, _ in Message.PROPERTIES}
    known |= {"content_type": envelope["content-type"], "content_encoding": envelope["content-encoding"]}
    known["application_headers"] = _without(headers, _COUNTED_BY_BROKER)
    given = {name: value for name, value in known.items() if value is not None}
    message = Message(base64.b64decode(envelope["body"]), **given)
    message._serialize_properties()  # a value that AMQP cannot carry must raise before any frame is written
    return message

"""Celery's events and remote control where the broker is Redis."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from redis import ConnectionError

from watchbill.adapters.celery.event_settings import EventSettings
from watchbill.adapters.celery.events.message import KINDS, Message
from watchbill.adapters.celery.transports.redis.address import point_at
from watchbill.adapters.celery.transports.redis.transport import CeleryTransport

_PING_EVERY = 10


class RedisEvents:
    """It subscribes to channels by name. A pattern would look like a worker to our own reader of the queues."""

    def __init__(self, transport: CeleryTransport, settings: EventSettings, timeout: float) -> None:
        self._transport, self._settings, self._timeout = transport, settings, timeout
        prefix = settings.fanout.get("fanout_prefix", True)
        prefix = (prefix if isinstance(prefix, str) else "/{db}." * bool(prefix)).format(db=transport.endpoint.db)
        # Under Sentinel, kombu before 5.4 left the database's number out of the prefix.
        starts = [transport.key_prefix + each + settings.exchange for each in {prefix, "/{db}."}]
        self._pubsub = transport.endpoint.connect(timeout).pubsub()
        self._pubsub.subscribe(*starts, *(f"{start}/{kind}" for start in starts for kind in KINDS))
        self._heard_at = self._pinged_at = time.monotonic()

    def messages(self, seconds: float) -> Iterator[Message]:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and (heard := self._pubsub.get_message(timeout=left)):
            self._heard_at = time.monotonic()
            if heard["type"] == "message":
                yield _opened(heard["data"])
        if deadline - max(self._heard_at, self._pinged_at) > _PING_EVERY:
            if self._pinged_at > self._heard_at:
                raise ConnectionError("Redis does not answer on the subscription to Celery's events")
            self._pubsub.ping()
            self._pinged_at = time.monotonic()

    def connect(self) -> AbstractContextManager[Any]:
        from celery import Celery

        app, transport = Celery(set_as_current=False, fixups=[]), self._transport
        timeouts = {"socket_timeout": self._timeout, "socket_connect_timeout": self._timeout, "max_retries": 0}
        layout = {"global_keyprefix": transport.key_prefix, "sep": transport.sep, **self._settings.fanout}
        app.conf.broker_transport_options = {**layout, **timeouts}
        point_at(app, transport.endpoint)
        return app.connection_for_write(app.conf.get("broker_write_url"))  # type: ignore[no-any-return]

    def close(self) -> None:
        self._pubsub.close()


def _opened(envelope: bytes) -> Message:
    try:
        found = json.loads(envelope)
        encoded = found["properties"].get("body_encoding") == "base64"
        body = base64.b64decode(found["body"]) if encoded else found["body"]
        return Message(dict(found["headers"] or {}), found["content-type"], body)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return Message({}, "", b"")

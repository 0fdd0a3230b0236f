"""Building a periodic task's message as beat does, and keeping it back so that one script can queue it."""

import contextlib
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from celery.beat import ScheduleEntry, Scheduler

from watchbill.core.redis.full_redis import Command
from watchbill.core.schedules.ends import marked_id

TIMEOUT = 5
_CONNECTION_KEPT = 10  # seconds. A new one declares the queue again, in case Redis has lost it


class _Beat(Scheduler):
    """`apply_entry`, which Sentry hooks, only logs an error. We must know of it, to send the job later."""

    error: BaseException | None = None

    def apply_async(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().apply_async(*args, **kwargs)
        except Exception as error:
            self.error = error.__context__ or error


class _Noted:
    """Stands for kombu's Redis client, and for its pipelines, while a message is put."""

    def __init__(self, prefix: str, commands: list[Command]) -> None:
        self._prefix, self._commands = prefix, commands

    def __getattr__(self, command: str) -> Callable[..., None]:
        return lambda key, *rest: self._commands.append((command.upper(), self._prefix + key, *rest))

    def pipeline(self) -> contextlib.nullcontext[Self]:
        return contextlib.nullcontext(self)

    def execute(self) -> None:
        """The caller's script does."""


class Messages:
    def __init__(self, app: Any, *, through_outbox: bool) -> None:
        self._app, self._make_producer = app, _for_the_outbox if through_outbox else _for_redis
        self._commands: list[Command] = []
        self._connection: Any = None
        self._connected_at = -math.inf

    def commands_for(self, entry: Any) -> list[Command]:
        # A retry would be on a new channel, and would send the message there and then.
        app, options = self._app, {"task_id": marked_id(), **entry.options, "retry": False}
        options["headers"] = dict(options.get("headers") or {})
        fields = {"schedule": entry.schedule, "args": entry.args, "kwargs": entry.kwargs, "options": options}
        app.set_current()
        if time.monotonic() - self._connected_at > _CONNECTION_KEPT:
            self._connect()
        self._commands.clear()
        beat = _Beat(app, lazy=True)
        beat.apply_entry(ScheduleEntry(entry.name, entry.task, app=app, **fields), producer=self._producer)
        if beat.error:
            self._connected_at = -math.inf
            raise beat.error
        return list(self._commands)

    def _connect(self) -> None:
        with contextlib.suppress(Exception):
            if self._connection:
                self._connection.release()
        limits = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
        self._connection = self._app.connection_for_write(transport_options=limits)
        self._producer = self._make_producer(self._app, self._connection, self._commands)
        self._connected_at = time.monotonic()


def _for_the_outbox(app: Any, connection: Any, commands: list[Command]) -> Any:
    from watchbill.adapters.celery.transports.amqp.capture import captured

    producer = app.amqp.Producer(connection, auto_declare=False)
    producer.publish = lambda *args, **kwargs: commands.append(("OUTBOX", captured(producer, args, kwargs)))
    return producer


def _for_redis(app: Any, connection: Any, commands: list[Command]) -> Any:
    channel = connection.ensure_connection(max_retries=0).default_channel

    def note(put: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        channel.conn_or_acquire = lambda *_: contextlib.nullcontext(_Noted(channel.global_keyprefix, commands))
        try:
            put(*args, **kwargs)
        finally:
            del channel.conn_or_acquire

    for name in ("_put", "_put_fanout"):
        setattr(channel, name, partial(note, getattr(channel, name)))
    return app.amqp.Producer(channel, auto_declare=False)

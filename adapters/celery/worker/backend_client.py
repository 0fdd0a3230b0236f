"""The Redis client of Celery's result backend, made to outlast an outage and a full Redis while a job uses it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from redis import RedisError

from watchbill.core.redis import full_redis
from watchbill.core.redis.full_redis import Command
from watchbill.core.redis.outage import Failover
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob


class NoRoomError(Exception):
    """A task's state is too large to be written past Redis's memory limit."""


class BackendClient:
    """Takes over the methods of `client` that send commands. Outside a job they do as before."""

    def __init__(self, client: Any, handle: Callable[[], SupervisedJob | None]) -> None:
        self._client, self._handle, self._failover = client, handle, Failover(client)
        self._scripts: dict[str, str] = {}  # by SHA
        client.execute_command = partial(self._command, client.execute_command)
        client.pipeline = partial(self._pipeline, client.pipeline)
        client.register_script = partial(self._register, client.register_script)

    def _register(self, register: Any, text: str) -> Any:
        script = register(text)
        self._scripts[script.sha] = text
        return script

    def _command(self, execute: Any, *words: Any, **options: Any) -> Any:
        def force() -> Any:
            if words[0] == "EVALSHA":
                return full_redis.force_script(self._client, self._scripts[words[1]], *words[2:])
            return full_redis.force(self._client, [words])[0]

        return self._send(partial(execute, *words, **options), [words], force)

    def _pipeline(self, make: Any, *args: Any, **kwargs: Any) -> Any:
        pipeline = make(*args, **kwargs)
        pipeline.execute = partial(self._execute, pipeline)
        return pipeline

    def _execute(self, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        stack = list(pipeline.command_stack)
        commands = [words for words, _ in stack]

        def send() -> Any:
            pipeline.command_stack = list(stack)  # a failure empties it
            return type(pipeline).execute(pipeline, *args, **kwargs)

        if pipeline.watching:  # only its owner can repeat it
            return send()
        return self._send(send, commands, partial(full_redis.force, self._client, commands))

    def _send(self, send: Callable[[], Any], commands: list[Command], force: Callable[[], Any]) -> Any:
        if (handle := self._handle()) is None:
            return send()

        def attempt() -> Any:
            self._failover.moved()
            try:
                return send()
            except RedisError as error:
                if not full_redis.is_full(error):
                    self._client.connection_pool.disconnect(inuse_connections=False)
                elif self._may_force(handle, commands):
                    return force()
                raise

        return handle.until_answered(attempt) if handle.ending else attempt()

    def _may_force(self, handle: SupervisedJob, commands: list[Command]) -> bool:
        """Only if the broker is full too. A backend on another server gains no room as the backlog drains."""
        if not full_redis.refuses_writes(handle.redis, handle.taken_key):
            return False
        if full_redis.has_room(self._client, commands, freed=len(handle.claim.item)):
            return True
        if commands[-1][0] == "PUBLISH":  # a chord's bookkeeping has none, and cannot be left out
            raise NoRoomError("Redis is full (maxmemory), and has no room for a result of this size.")
        return False

"""A client for RQ's own bookkeeping that also writes to a full Redis, since draining is what frees the memory."""

import hashlib
import mmap
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from redis import Redis, ResponseError, WatchError
from redis.client import Pipeline
from redis.exceptions import ExecAbortError, OutOfMemoryError

from watchbill.core.redis.scripts import Script, lua

_FORCE = Script(lua(__package__, "force"))
_REMEMBERED = 600  # seconds for which one refusal makes us expect more

Command = tuple[Sequence[Any], Mapping[str, Any]]


class ForcingRedis(Redis):
    """Until Redis refuses a write for lack of memory, it sends what redis-py's own client does."""

    def __init__(self, like: Redis, unused_key: str) -> None:
        super().__init__(connection_pool=like.connection_pool)
        self._plain, self._unused_key = like, unused_key
        self._refused_at = memoryview(mmap.mmap(-1, 8)).cast("d")  # shared with forks
        self._refused_at[0] = -float("inf")
        self.next_pipeline: Callable[[], Any] | None = None

    @property
    def is_full(self) -> bool:
        return bool(time.monotonic() - self._refused_at[0] < _REMEMBERED)

    def pipeline(self, *args: Any, **kwargs: Any) -> Any:
        make, self.next_pipeline = self.next_pipeline, None
        return make() if make else ForcingPipeline(self)

    def execute_command(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute_command(*args, **options)
        except ResponseError as error:
            return self.force(error, [(args, options)], {})[0]

    def force(self, error: ResponseError, commands: list[Command], watched: Mapping[Any, str | None]) -> list[Any]:
        """Raises `error` unless lack of memory caused it. A script cannot run one of RQ's own."""
        full = isinstance(error, OutOfMemoryError) or (isinstance(error, ExecAbortError) and "OOM" in str(error))
        if not full or any(words[0].startswith("EVAL") for words, _ in commands):
            raise error
        self._refused_at[0] = time.monotonic()
        if None in watched.values():
            raise WatchError("Redis is full")  # the caller starts again, and then we note what it watches
        checks = (part for key, digest in watched.items() for part in (key, digest or ""))
        flat = (word for words, _ in commands for word in (len(words), *words))
        replies = _FORCE(self._plain, self._unused_key, len(watched), *checks, *flat)
        if replies is None:
            raise WatchError("Watched variable changed.")
        return [self._parse(reply, *command) for reply, command in zip(replies, commands, strict=True)]

    def _parse(self, reply: Any, words: Sequence[Any], options: Mapping[str, Any]) -> Any:
        if isinstance(reply, Exception):
            raise reply
        parse = self.response_callbacks.get(words[0])
        return parse(reply, **{key: value for key, value in options.items() if key != "keys"}) if parse else reply


class ForcingPipeline(Pipeline):
    def __init__(self, client: ForcingRedis) -> None:
        self._client = client
        self._digests: dict[Any, str | None] = {}
        super().__init__(client.connection_pool, client.response_callbacks, True, None)

    def reset(self) -> None:
        self._digests = {}
        super().reset()

    def immediate_execute_command(self, *args: Any, **options: Any) -> Any:
        reply = super().immediate_execute_command(*args, **options)
        for key in args[1:] if args[0] == "WATCH" else ():
            self._digests.setdefault(key, self._digest(key) if self._client.is_full else None)
        return reply

    def execute(self, *args: Any, **options: Any) -> Any:
        commands, digests = list(self.command_stack), self._digests
        try:
            return super().execute(*args, **options)
        except ResponseError as error:
            return self._client.force(error, commands, digests)

    def _digest(self, key: Any) -> str:
        """A script cannot WATCH, so it compares contents."""
        return hashlib.sha1(super().immediate_execute_command("DUMP", key) or b"", usedforsecurity=False).hexdigest()

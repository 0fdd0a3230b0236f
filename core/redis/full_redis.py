"""Recording a job's end in a Redis that has reached `maxmemory`.

Only finishing jobs frees that memory, so waiting for room would wait for ever. Redis refuses a script only until its
first write, and a script that begins by deleting nothing may go on to write what it likes.
"""

import hashlib
import mmap
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from redis import Redis, RedisError, ResponseError, WatchError
from redis.client import Pipeline

from watchbill.core.redis.outage import cause
from watchbill.core.redis.scripts import lua

Command = Sequence[Any]

MARGIN = 16 << 20  # or a tenth of maxmemory, if that is more
SMALL = 4096

_UNLOCK = "redis.call('DEL', KEYS[1] .. ':none')\n"
_REMEMBERED = 600  # seconds for which one refusal makes us expect more


def is_full(error: RedisError) -> bool:
    return isinstance(error, ResponseError) and "maxmemory" in cause(error)


def refuses_writes(redis: Redis, key: str) -> bool:
    """Whether it is full now. Asks with a write that changes nothing."""
    try:
        redis.set(f"{key}:none", "", xx=True)
    except ResponseError as error:
        return is_full(error)
    return False


def size_of(commands: Sequence[Command]) -> int:
    words = (word for command in commands if command[0] != "PUBLISH" for word in command)
    return sum(len(word) for word in words if isinstance(word, bytes | str))


def stream_entries(commands: Sequence[Command]) -> list[Command]:
    """RQ keeps a job's result in one. The rest of what it writes is small, or replaces what was there."""
    return [command for command in commands if command[0] == "XADD"]


def has_room(redis: Redis, commands: Sequence[Command], freed: int) -> bool:
    """Whether these writes may exceed the limit: they add little to the `freed` bytes, or stay within the margin."""
    growth = size_of(commands) - freed
    if growth <= SMALL:
        return True
    try:
        memory = redis.info("memory")
    except ResponseError:  # an ACL forbids it
        return False
    used, limit = memory["used_memory"] - memory.get("mem_not_counted_for_evict", 0), memory["maxmemory"]
    return bool(not limit or used + growth <= limit + max(MARGIN, limit / 10))


def force(redis: Redis, commands: Sequence[Command], key: Any = None, watched: Mapping[Any, Any] | None = None) -> Any:
    """Run commands in one step, past the limit, and return their replies unparsed.

    `key` is any of the caller's, by default the first command's. `watched` has digests of keys that must not change.
    """
    checks = [part for pair in (watched or {}).items() for part in pair]
    words = (word for command in commands for word in (len(command), *command))
    replies = force_script(
        redis, lua(__package__, "force"), 1, key or commands[0][1], len(checks) // 2, *checks, *words
    )
    if replies is None:
        raise WatchError("Watched variable changed.")
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


def force_script(redis: Redis, text: str, *arguments: Any) -> Any:
    """`arguments` are those of EVAL, with at least one key."""
    return Redis.execute_command(redis, "EVAL", _UNLOCK + text, *arguments)


class ForcingRedis(Redis):  # type: ignore[misc]
    """For RQ's bookkeeping. Until Redis refuses a write as full, it sends what redis-py's own client does."""

    def __init__(self, like: Redis, key: str) -> None:
        super().__init__(connection_pool=like.connection_pool)
        self._plain, self._key = like, key
        self._refused_at = memoryview(mmap.mmap(-1, 8)).cast("d")  # shared with forks
        self._refused_at[0] = -float("inf")
        self.next_pipeline: Callable[[], Any] | None = None
        self.shorten: Callable[[Command], Command] | None = None  # replaces a stream entry that does not fit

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

    def force(self, error: ResponseError, stack: list[Any], watched: Mapping[Any, str | None]) -> list[Any]:
        """Raises `error` unless lack of memory caused it and the writes fit. A script cannot run one of RQ's own."""
        commands = [words for words, _ in stack]
        if not is_full(error) or any(words[0].startswith("EVAL") for words in commands):
            raise error
        self._refused_at[0] = time.monotonic()
        if None in watched.values():
            raise WatchError("Redis is full")  # the caller starts again, and then we note what it watches
        if not has_room(self._plain, stream_entries(commands), freed=0):
            if not self.shorten:
                raise error
            commands = [self.shorten(words) if words[0] == "XADD" else words for words in commands]
        replies = force(self._plain, commands, self._key, watched)
        return [self._parse(reply, *command) for reply, command in zip(replies, stack, strict=True)]

    def _parse(self, reply: Any, words: Command, options: Mapping[str, Any]) -> Any:
        parse = self.response_callbacks.get(words[0])
        return parse(reply, **{key: value for key, value in options.items() if key != "keys"}) if parse else reply


class ForcingPipeline(Pipeline):  # type: ignore[misc]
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

"""Recording a job's end in a Redis that has reached `maxmemory`.

Only finishing jobs frees that memory, so waiting for room would wait for ever. Redis refuses a script only until its
first write, and a script that begins by deleting nothing may go on to write what it likes.
"""

from collections.abc import Sequence
from typing import Any

from redis import Redis, RedisError, ResponseError

from watchbill.core.redis.outage import cause

Command = Sequence[Any]

MARGIN = 16 << 20  # or a tenth of maxmemory, if that is more
SMALL = 4096

_UNLOCK = "redis.call('DEL', KEYS[1] .. ':none')\n"
_COMMANDS = """
local replies, at = {}, 1
while ARGV[at] do
  replies[#replies + 1] = redis.call(unpack(ARGV, at + 1, at + ARGV[at]))
  at = at + 1 + ARGV[at]
end
return replies
"""


def is_full(error: RedisError) -> bool:
    return isinstance(error, ResponseError) and "maxmemory" in cause(error)


def refuses_writes(redis: Redis, key: str) -> bool:
    """Whether it is full now. Asks with a write that changes nothing."""
    try:
        redis.set(f"{key}:none", "", xx=True)
    except ResponseError as error:
        return is_full(error)
    return False


def has_room(redis: Redis, commands: Sequence[Command], freed: int) -> bool:
    """Whether these writes may pass the limit: they add little to the `freed` bytes, or stay within the margin."""
    words = (word for command in commands if command[0] != "PUBLISH" for word in command)
    growth = sum(len(word) for word in words if isinstance(word, bytes | str)) - freed
    if growth <= SMALL:
        return True
    try:
        memory = redis.info("memory")
    except ResponseError:  # an ACL forbids it
        return False
    used, limit = memory["used_memory"] - memory.get("mem_not_counted_for_evict", 0), memory["maxmemory"]
    return bool(not limit or used + growth <= limit + max(MARGIN, limit / 10))


def force(redis: Redis, commands: Sequence[Command]) -> Any:
    """Run commands in one step, past the limit. The first names a key. Returns their replies, unparsed."""
    words = (word for command in commands for word in (len(command), *command))
    return force_script(redis, _COMMANDS, 1, commands[0][1], *words)


def force_script(redis: Redis, text: str, *arguments: Any) -> Any:
    """`arguments` are those of EVAL, with at least one key."""
    return Redis.execute_command(redis, "EVAL", _UNLOCK + text, *arguments)

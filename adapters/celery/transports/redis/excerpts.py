"""Reading messages in Redis without their large bodies, and in calls that stay short."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from redis import Redis

from watchbill.core.job import UNKNOWN_JOB, JobInfo
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.waits.lists import NARROW
from watchbill.core.waits.reader import BUDGET, CUT_FROM, Stored

CUT = BUDGET + lua(__package__, "cut")
_MESSAGES = Script(CUT, lua(__package__, "messages"))
_NAMES_PER_CALL = 400

Cut = Literal["measurable", "preview"]  # lua/cut.lua describes them


class Excerpt(NamedTuple):
    size: int  # of the whole message; 0 if there is none
    text: bytes

    def stored(self, item: bytes) -> Stored:
        return item, {CUT_FROM: b"%d" % self.size} if len(self.text) < self.size else {}


def is_opaque(info: JobInfo) -> bool:
    """Whether it is a message for Celery whose fields, and so whose ETA, we cannot read."""
    return info.name == UNKNOWN_JOB and info.due is None and not info.id.startswith("unreadable-")


def _read(redis: Redis, *args: bytes | str | int) -> list[Excerpt]:
    flat = _MESSAGES(redis, *args)
    return list(map(Excerpt, flat[::2], flat[1::2]))


def from_list(redis: Redis, key: str, end: Literal["left", "right"], skip: int, count: int) -> list[bytes]:
    """Up to `count` messages from one end, as many as one call can read, and at least one."""
    return [one.text for one in _read(redis, "measurable", end, key, skip, count, NARROW)]


def next_in_list(redis: Redis, key: str, skip: int, count: int) -> list[Excerpt]:
    found: list[Excerpt] = []
    while len(found) < count and (
        more := _read(redis, "preview", "right", key, skip + len(found), count - len(found), 1)
    ):
        found += more
    return found


def from_hash(redis: Redis, key: str, fields: Sequence[bytes | str], cut: Cut) -> Iterator[Excerpt]:
    done = 0
    while done < len(fields):
        found = _read(redis, cut, "hash", key, *fields[done : done + _NAMES_PER_CALL])
        done += len(found)
        yield from found


def ends(redis: Redis, keys: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The start of what is at the two ends of each list."""
    done = 0
    while done < len(keys):
        found = [one.text for one in _read(redis, "preview", "ends", *keys[done : done + _NAMES_PER_CALL])]
        done += len(found) // 2
        yield from zip(found[::2], found[1::2], strict=True)

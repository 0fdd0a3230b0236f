"""Choosing one process of the fleet for a duty. One that can do more of it takes over from one that can do less."""

import json
import os
import uuid
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from watchbill.core.fleet.roster import this_host
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.redis.store import Store

TERM = 3.5  # seconds; a holder renews every second

_ELECT = Script(lua(__package__, "elect"))


class Role(IntEnum):
    NONE = 0
    LEADER = 1
    STANDBY = 2  # next in line, which matters while the store cannot hold an election


class Leader(NamedTuple):
    name: str  # host and pid
    abilities: frozenset[str] | None  # None if it has not said

    def covers(self, abilities: Iterable[str]) -> bool:
        return (self.abilities or frozenset()).issuperset(abilities)


def leader(store: Store, duty: str) -> Leader | None:
    key = store.key(duty, "leader")
    holder, declared = store.redis.pipeline(transaction=False).get(key).get(f"{key}:abilities").execute()
    if not holder:
        return None
    declarer, abilities = json.loads(declared or "[null, null]")
    return Leader(holder.decode().rpartition(" ")[0], frozenset(abilities) if declarer == holder.decode() else None)


class Election:
    def __init__(self, store: Store, duty: str, abilities: Iterable[str] = ()) -> None:
        self._redis = store.redis
        self._candidate = json.dumps([f"{this_host()}:{os.getpid()} {uuid.uuid4().hex}", sorted(abilities)])
        self._roles = store.key(duty, "leader"), store.key(duty, "deputy")

    def claim(self) -> Role:
        return Role(_ELECT(self._redis, self._candidate, round(TERM * 1000), *self._roles))

    def resign(self) -> None:
        _ELECT(self._redis, self._candidate, 0, *self._roles)

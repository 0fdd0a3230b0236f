"""Which of the fleet's checkers does the checking."""

import os
import uuid
from enum import IntEnum

from watchbill.core.fleet import this_host
from watchbill.core.scripts import Script, lua
from watchbill.core.store import Store

TERM = 3.5  # seconds; a holder renews every second

_ELECT = Script(lua("watchbill.alerts", "elect"))


class Post(IntEnum):
    NONE = 0
    LEADER = 1
    DEPUTY = 2  # speaks if the store stays away, since the leader may have gone with it


def leader(store: Store) -> str | None:
    """The leading checker's host and pid."""
    found = store.redis.get(store.key("alerts", "leader"))
    return found.decode().rpartition(" ")[0] if found else None


class Election:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self._candidate = f"{this_host()}:{os.getpid()} {uuid.uuid4().hex}"
        self._posts = store.key("alerts", "leader"), store.key("alerts", "deputy")

    def stand(self) -> Post:
        return Post(_ELECT(self._redis, self._candidate, round(TERM * 1000), *self._posts))

    def resign(self) -> None:
        _ELECT(self._redis, self._candidate, 0, *self._posts)

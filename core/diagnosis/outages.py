"""The latest time at which each Redis did not answer, kept so that the wait which follows is put down to it."""

import json
from typing import NamedTuple

from watchbill.core.redis.store import Store

_KEPT_S = 86400


class Outage(NamedTuple):
    began: float  # this and `ended`: by the store's clock
    ended: float


def record(store: Store, name: str, lasted_s: float) -> None:
    """Call as soon as a Redis answers again. `name` is its connection's, or "store"."""
    now = store.now()
    store.write(("SET", store.key("outage", name), json.dumps([now - lasted_s, now]), "EX", _KEPT_S))


def latest(store: Store, names: list[str]) -> Outage | None:
    texts = store.redis.mget([store.key("outage", name) for name in names])
    return max((Outage(*json.loads(text)) for text in texts if text), key=lambda outage: outage.ended, default=None)

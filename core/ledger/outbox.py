"""The messages that wait to be sent to a broker outside Redis. One leaves only once the broker has confirmed it."""

from collections.abc import Collection

from redis import Redis

from watchbill.core.ledger.ledger import Ledger
from watchbill.core.transport.broker import Departure


class Outbox:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._key = ledger, f"{ledger.prefix}outbox"

    def take(self, seconds: float) -> list[Departure]:
        """The next messages, oldest first. After `seconds` another sender may take them."""
        reply = self._ledger.ask("outbox_take", seconds)
        return [Departure(each["id"], each["queue"], reply.blob(each["item"])) for each in reply["messages"]]

    def remove(self, ids: Collection[str]) -> None:
        if ids:
            self._ledger.run("outbox_settle", "done", *ids)

    def postpone(self, ids: Collection[str], seconds: float) -> None:
        if ids:
            self._ledger.run("outbox_settle", seconds, *ids)

    def wait(self, redis: Redis, seconds: int) -> None:
        """Until a message is added. `redis` is a client whose timeout is longer."""
        redis.blpop([f"{self._key}_signal"], seconds)

    def size(self) -> int:
        return int(self._ledger.redis.zcard(self._key))

    def last(self, count: int) -> list[bytes]:
        """The ids of the messages that are being sent or have been postponed, and then of the newest."""
        return list(self._ledger.redis.zrevrange(self._key, 0, count - 1))

    def has_any(self, ids: list[bytes]) -> bool:
        return bool(ids) and any(score is not None for score in self._ledger.redis.zmscore(self._key, ids))

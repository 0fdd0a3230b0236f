"""The jobs that have left a broker outside Redis and wait to be claimed. Each queue has one list."""

import json
from collections.abc import Iterable
from typing import Literal, NamedTuple

from watchbill.core.ledger.holds import Terms
from watchbill.core.ledger.ledger import Ledger


class Entry(NamedTuple):
    queue: str
    receipt: bytes
    item: bytes
    kind: Literal["new", "redelivered", "from_outbox", "acknowledged"]
    terms: str = ""  # those of its hold, as JSON, if it has a due time


class Times(NamedTuple):
    """By the Redis clock."""

    connected: float
    since: float  # no message of the batch reached the receiver before this


class Stored(NamedTuple):
    now: float
    lengths: dict[str, int]
    copies: int  # messages that were dropped, since they had been stored before
    held: dict[str, int]  # by queue, those that were not due


class Inbox:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def store(
        self, receiver: str, batch: int, times: Times | None, entries: Iterable[Entry], measure: Iterable[str]
    ) -> Stored:
        """Safe to repeat with the same `batch` and entries. With no `times`, both are now."""
        parts = (part for entry in entries for part in entry)
        head = receiver, batch, *(times or ("", "")), json.dumps(list(measure))
        reply = self._ledger.ask("store", *head, *parts, often=True)
        return Stored(float(reply["now"]), reply["lengths"] or {}, reply["copies"], reply["held"] or {})

    def terms_of(self, item: bytes) -> str:
        """For an `Entry`. A job that is not due would otherwise fill the inbox, and hide those behind it."""
        info = self._ledger.messages.describe(item, {})
        return Terms.until_due(info).json() if info.due else ""

    def queues(self) -> list[str]:
        """Those that may have jobs here."""
        return [queue.decode() for queue in self._ledger.redis.smembers(f"{self._ledger.prefix}inboxes")]

    def give_back(self, queue: str) -> int:
        """Move a queue's jobs to the outbox. Returns how many."""
        total, more = 0, True
        while more:
            reply = self._ledger.ask("give_back", queue)
            total, more = total + reply["moved"], reply.get("more", False)
        return total

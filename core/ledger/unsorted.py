"""Looking at waiting jobs in batches, and holding them without a claim."""

import json
from typing import NamedTuple

from watchbill.core.ledger.holds import Terms
from watchbill.core.ledger.ledger import Ledger


class Seen(NamedTuple):
    item: bytes
    data: dict[bytes, bytes]
    now: float  # by the Redis clock
    hold: str = ""  # its id, if it is in a hold; the rest is of that
    gate: str = ""
    since: float | None = None


class Unsorted:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def in_list(self, key: str, count: int) -> list[Seen]:
        """The next jobs, up to about a megabyte of them."""
        reply = self._ledger.ask("peek", key, count)
        return [Seen(*reply.job(job), float(reply["now"])) for job in reply["jobs"]]

    def divert(self, queue: str, key: str, jobs: list[tuple[Seen, Terms]]) -> int:
        """Hold the jobs at the head of a list. Returns how many were still there."""
        terms = json.dumps([terms.given() for _, terms in jobs])
        return int(self._ledger.run_often("divert", queue, key, terms, *(job.item for job, _ in jobs))) if jobs else 0

    def lines(self, queue: str) -> list[str]:
        """Those whose holds wait only for a process, and may belong in another."""
        return [*(f"turns:{key}" for key in self._ledger.transport.lists(queue)), f"due:{queue}"]

    def in_line(self, line: str, offset: int, count: int) -> list[Seen]:
        reply = self._ledger.ask("peek_holds", line, offset, count)
        return [
            Seen(*reply.job(job), float(reply["now"]), job["id"], job["gate"], float(job["since"]))
            for job in reply["jobs"]
        ]

    def move(self, queue: str, line: str, jobs: list[tuple[Seen, Terms]]) -> int:
        changes = json.dumps([[job.hold, terms.given()] for job, terms in jobs])
        return int(self._ledger.run_often("rehold", queue, line, changes)) if jobs else 0

"""A lease, and the claims that it owns."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, cast

from watchbill.core.job import CrashRule, JobInfo
from watchbill.core.ledger.holds import Terms
from watchbill.core.ledger.ledger import Ledger, pairs

# "taken": another host recovered the job. "missing": the claim has ended, or Redis lost it.
Standing = Literal["ok", "taken", "missing", "revoked"]
Cause = Literal["crash", "host_lost", "interrupt", "final"]
Verdict = Literal["requeued", "settled", "failed", "unlisted"]  # lua/recover.lua explains them


class Offer(NamedTuple):
    queue: str
    jobs: int
    slow: bool = True  # False offers only the fast lane's process


class Onward(NamedTuple):
    """The claim to make in the step that ends another."""

    token: str
    where: str  # JSON: [[queue, [lists]], ...]


class Claim(NamedTuple):
    token: str
    queue: str
    list: str
    item: bytes
    data: dict[bytes, bytes]
    info: JobInfo
    at: float  # when it was claimed, by the Redis clock
    since: float | None = None  # when it began to wait, if that is known
    gate: str | None = None  # the gate that it was let through
    held_for: str | None = None  # the reason of the hold that it came from


@dataclass(frozen=True, slots=True)
class Stranded:
    """A claim as Redis has it, read when its worker is gone."""

    claim: Claim
    started: bool
    guarded: bool
    pid: int | None
    tags: tuple[str, ...]


class Renewal(NamedTuple):
    now: float
    owned: set[str]
    taken: set[str]
    lapsed: dict[str, float]  # lease, to how long we must have been in touch with Redis before adopting it


class Lease:
    def __init__(self, ledger: Ledger, seconds: float, id: str | None = None) -> None:
        self.ledger = ledger
        self.seconds = seconds
        self.id = id or uuid.uuid4().hex[:16]
        self._calls = 0

    def claim(self, offers: list[Offer], most: int) -> tuple[list[Claim], float | None]:
        """Take up to `most` jobs, trying the offers in order. Also returns the seconds until a hold is due."""
        self._calls += 1
        broker = self.ledger.broker
        plan = json.dumps([[*offer, broker.lists(offer.queue)] for offer in offers])
        tokens = f"{self.id}-{self._calls}-"
        clock, soonest, rows = self.ledger.run_often("claim", self.id, self.seconds, tokens, most, plan)
        claims = [self._claim(token.decode(), float(clock), *row) for token, *row in rows]
        return claims, None if soonest is None else float(soonest)

    def start(
        self, claim: Claim, *, crashes: CrashRule, guarded: bool, pid: int, worker: str, tags: tuple[str, ...]
    ) -> Standing:
        job = claim.token, claim.info.id, claim.info.name, crashes.limit, "1" if guarded else ""
        host_lost_only = "1" if crashes.host_lost_only else ""
        return self._standing(
            "start", self.seconds, *job, pid, worker, json.dumps(tags) if tags else "[]", host_lost_only
        )

    def confirm(self, token: str, *, last_run: bool = False) -> Standing:
        return self._standing("confirm", self.seconds, token, "1" if last_run else "")

    def finish(self, token: str) -> Standing:
        return cast(Standing, self.finish_and_claim(token, None)[0])

    def finish_and_claim(
        self, token: str, onward: Onward | None, unless: str | None = None, commands: Sequence[Sequence[Any]] = ()
    ) -> tuple[Standing | Literal["unwritten"], Claim | None]:
        """End a claim and take the next job. With `unless`, run `commands` first, or do nothing if that key exists."""
        writes = [unless, *(word for words in commands for word in (len(words), *words))] if unless else []
        standing, *row = self.ledger.run_often("finish", self.id, token, self.seconds, *(onward or ("", "")), *writes)
        return standing.decode(), self._claim(onward.token, float(row[0]), *row[1:]) if row and onward else None

    def put_back(self, token: str, end: Literal["front", "back"] = "front") -> Standing:
        return self._standing("put_back", token, end)

    def hold(self, token: str, terms: Terms) -> Standing:
        return self._standing("hold", token, terms.json())

    def follow(self, token: str, number: int, key: str, item: bytes) -> Standing:
        return self._standing("follow", token, number, key, item)

    def renew(self, serving: list[str]) -> Renewal:
        now, owned, taken, lapsed = self.ledger.run("renew", self.id, self.seconds, *serving)
        patience = {lease.decode(): float(seconds) for lease, seconds in lapsed}
        return Renewal(float(now), {token.decode() for token in owned}, {token.decode() for token in taken}, patience)

    def adopt(self, other: str) -> list[str]:
        return [token.decode() for token in self.ledger.run("adopt", self.id, self.seconds, other)]

    def inspect(self, token: str) -> Stranded | None:
        flat, loaded = self.ledger.run("inspect", token)
        record, data = pairs(flat), pairs(loaded)
        if record.get(b"lease") != self.id.encode():
            return None
        item, started = record[b"item"], record.get(b"started")
        info = self.ledger.broker.describe(item, data)
        if started:
            info = info._replace(name=record[b"name"].decode())
        claim = Claim(token, record[b"queue"].decode(), record[b"list"].decode(), item, data, info, float(started or 0))
        pid = int(record[b"pid"]) if started else None
        return Stranded(
            claim, bool(started), bool(record.get(b"guarded")), pid, tuple(json.loads(record.get(b"tags", b"[]")))
        )

    def recover(self, token: str, cause: Cause) -> Verdict:
        return cast(Verdict, self.ledger.run("recover", self.id, token, cause).decode())

    def disown(self, stranded: Stranded) -> None:
        """Leave a claim for any supervisor to recover, unless its job has started since it was inspected."""
        self.ledger.run("disown", self.id, stranded.claim.token, stranded.pid or "")

    def surrender(self) -> None:
        self.ledger.run("surrender", self.id)

    def _claim(
        self, token: str, now: float, queue: bytes, key: bytes, item: bytes, packed: bytes, *hold: bytes
    ) -> Claim:
        lengths, _, joined = packed.partition(b";")
        ends = list(accumulate(map(int, lengths.split()), initial=0))
        data = pairs([joined[start:end] for start, end in pairwise(ends)])
        info = self.ledger.broker.describe(item, data)
        held_since, gate, reason = (part.decode() or None for part in hold or (b"", b"", b""))
        since = float(held_since) if held_since else max(info.enqueued_at or 0, info.due or 0) or None
        return Claim(token, queue.decode(), key.decode(), item, data, info, now, since, gate, reason)

    def _standing(self, script: str, *args: str | bytes | float) -> Standing:
        return cast(Standing, self.ledger.run_often(script, self.id, *args).decode())

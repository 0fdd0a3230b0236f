"""A lease, and the claims that it owns."""

import json
import uuid
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from watchbill.core.job import JobInfo
from watchbill.core.ledger.holds import Terms
from watchbill.core.ledger.ledger import Ledger, pairs

# "taken": another host recovered the job. "missing": the claim has ended, or Redis lost it.
Standing = Literal["ok", "taken", "missing", "revoked"]
Cause = Literal["crash", "interrupt", "final"]


class Offer(NamedTuple):
    queue: str
    jobs: int
    slow: bool = True  # False offers only the fast lane's process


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
        clock, soonest, rows = self.ledger.run("claim", self.id, self.seconds, f"{self.id}-{self._calls}-", most, plan)
        now, claims = float(clock), []
        for token, queue, key, item, flat, held_since, gate, reason in rows:
            data = pairs(flat)
            info = broker.describe(item, data)
            since = float(held_since) if held_since else max(info.enqueued_at or 0, info.due or 0) or None
            names = token.decode(), queue.decode(), key.decode()
            claims.append(Claim(*names, item, data, info, now, since, gate.decode() or None, reason.decode() or None))
        return claims, None if soonest is None else float(soonest)

    def start(
        self, claim: Claim, *, crash_limit: int, guarded: bool, pid: int, worker: str, tags: tuple[str, ...]
    ) -> Standing:
        """`crash_limit` is how many runs may be cut off by a crash; 0 means that the job is not repeatable."""
        job = claim.token, claim.info.id, claim.info.name, crash_limit, "1" if guarded else ""
        return self._standing("start", self.seconds, *job, pid, worker, json.dumps(tags) if tags else "[]")

    def confirm(self, token: str, *, last_run: bool = False) -> Standing:
        return self._standing("confirm", self.seconds, token, "1" if last_run else "")

    def finish(self, token: str) -> Standing:
        return self._standing("finish", token)

    def put_back(self, token: str, end: Literal["front", "back"] = "front") -> Standing:
        return self._standing("put_back", token, end)

    def hold(self, token: str, terms: Terms) -> Standing:
        return self._standing("hold", token, terms.json())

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

    def recover(self, token: str, cause: Cause) -> Literal["requeued", "settled", "failed"]:
        verdict = self.ledger.run("recover", self.id, token, cause).decode()
        return cast(Literal["requeued", "settled", "failed"], verdict)

    def surrender(self) -> None:
        self.ledger.run("surrender", self.id)

    def _standing(self, script: str, *args: str | float) -> Standing:
        return cast(Standing, self.ledger.run(script, self.id, *args).decode())

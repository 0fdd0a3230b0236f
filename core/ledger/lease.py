"""A lease, and the claims that it owns."""

import json
import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

from watchbill.core.job import UNKNOWN_JOB, CrashRule, JobInfo, Plain
from watchbill.core.ledger.holds import Terms
from watchbill.core.ledger.ledger import Ledger
from watchbill.core.ledger.reply import Reply

log = logging.getLogger("watchbill.ledger")

# "taken": another host recovered the job. "missing": the claim has ended, or Redis lost it.
Ownership = Literal["ok", "taken", "missing", "revoked"]
Cause = Literal["crash", "host_lost", "interrupt", "final"]
Verdict = Literal["requeued", "settled", "failed", "framework_failed"]  # lua/recover.lua explains them


class Offer(NamedTuple):
    queue: str
    jobs: int
    slow: bool = True  # False offers only the fast lane's process


class StartAhead(NamedTuple):
    """How to mark the next job as started in the step that claims it."""

    crash_limit: int
    host_lost_only: bool
    pid: int
    worker: str
    lease_seconds: float


class NextClaimPlan(NamedTuple):
    """The claim to make in the step that ends another."""

    token: str
    where: str  # JSON: [[queue, [lists]], ...]
    start: str = ""  # JSON: `names`, and then the fields of a StartAhead
    first: str = ""  # the first list of `where`
    names: tuple[str, ...] = ()  # the job classes that may be started ahead


class Claim(NamedTuple):
    token: str
    queue: str
    list: str
    item: bytes
    data: dict[bytes, bytes]
    info: JobInfo  # with `started_as`, only the id and the name: its worker reads the rest
    at: float  # when it was claimed, by the Redis clock
    since: float | None = None  # when it began to wait, if that is known
    gate: str | None = None  # the gate that it was let through
    held_for: str | None = None  # the reason of the hold that it came from
    started_as: str | None = None  # the job id under which it has been marked as started, if it has

    def plain(self) -> Plain:
        return tuple(self.info), *self[:5], *self[6:]

    @classmethod
    def from_plain(cls, values: Plain) -> "Claim":
        return cls._make((*values[1:6], JobInfo._make(values[0]), *values[6:]))


@dataclass(frozen=True, slots=True)
class OrphanedClaim:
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
    deadlines: dict[str, float]  # when each of those ran out; 0 if it was given up
    unknown: bool = False  # Redis had no record of our lease


class Lease:
    def __init__(self, ledger: Ledger, seconds: float, id: str | None = None) -> None:
        self.ledger = ledger
        self.seconds = seconds
        self.id = id or uuid.uuid4().hex[:16]
        self._calls = 0
        # It changes when another host takes one of our jobs, so a transaction can WATCH it.
        self.taken_key = f"{ledger.prefix}taken:{self.id}"

    def claim(self, offers: list[Offer], most: int) -> tuple[list[Claim], float | None]:
        """Take up to `most` jobs, trying the offers in order. Also returns the seconds until a hold is due."""
        self._calls += 1
        plan = json.dumps([[*offer, self.ledger.transport.lists(offer.queue)] for offer in offers])
        tokens = f"{self.id}-{self._calls}-"
        reply = self.ledger.ask("claim", self.id, self.seconds, tokens, most, plan, often=True)
        return [self._claim(reply, fields) for fields in reply["claims"]], reply.get("again_in")

    def made(self, claim: Claim) -> bool:
        """False for a claim that it has adopted."""
        return claim.token.startswith(self.id)

    def start(
        self, claim: Claim, *, crashes: CrashRule, guarded: bool, pid: int, worker: str, tags: tuple[str, ...]
    ) -> Ownership:
        job = claim.token, claim.info.id, claim.info.name, crashes.limit, "1" if guarded else ""
        host_lost_only = "1" if crashes.host_lost_only else ""
        return self._ownership(
            "start", self.seconds, *job, pid, worker, json.dumps(tags) if tags else "[]", host_lost_only
        )

    def confirm(self, token: str, *, last_run: bool = False) -> Ownership:
        return self._ownership("confirm", self.seconds, token, "1" if last_run else "")

    def finish(self, token: str) -> Ownership:
        return cast(Ownership, self.finish_and_claim(token, None)[0])

    def finish_and_claim(
        self,
        token: str,
        onward: NextClaimPlan | None,
        unless: str | None = None,
        commands: Sequence[Sequence[Any]] = (),
    ) -> tuple[Ownership | Literal["unwritten"], Claim | None]:
        """End a claim and take the next job. With `unless`, run `commands` first, or do nothing if that key exists."""
        writes = [unless, *(word for words in commands for word in (len(words), *words))] if unless else []
        plan = (onward.token, onward.where, onward.start) if onward else ("", "", "")
        reply = self.ledger.ask("finish", self.id, token, *plan, *writes, often=True)
        return reply["ownership"], self._claim(reply, reply["claim"]) if "claim" in reply else None

    def finish_alike(self, claim: Claim, next_token: str, names: Sequence[str]) -> Claim | None:
        """A cheaper `finish_and_claim`; lua/finish_alike.lua says when. If it returns None, it has done nothing."""
        token, queue, key = claim.token, claim.queue, claim.list
        if not (reply := self.ledger.run_often("finish_alike", self.id, token, next_token, queue, key, *names)):
            return None
        now, place, id, item = reply.split(b" ", 3)
        info = JobInfo(id.decode(), names[int(place) - 1])
        return Claim(next_token, queue, key, item, {}, info, float(now), None, None, None, info.id)

    def put_back(self, token: str, end: Literal["front", "back"] = "front", *, unrun: bool = False) -> Ownership:
        return self._ownership("put_back", token, end, "1" if unrun else "")

    def leave_to_sorter(self, token: str) -> Ownership:
        return self._ownership("leave_to_sorter", token)

    def hold(self, token: str, terms: Terms) -> Ownership:
        return self._ownership("hold", token, terms.json())

    def follow(self, token: str, number: int, key: str, item: bytes) -> Ownership:
        return self._ownership("follow", token, number, key, item)

    def renew(self, serving: list[str]) -> Renewal:
        reply = self._go_through_claims("renew", *serving)
        tokens = set(reply["owned"]), set(reply["taken"])
        return Renewal(float(reply["now"]), *tokens, reply["lapsed"], reply["deadlines"], "unknown" in reply)

    def restore(self, claim: Claim, pid: int, *, known_lost: bool) -> bool:
        """Write a claim again, if Redis has lost its data and the broker no longer has the job."""
        job = claim.token, claim.queue, claim.list, claim.item, claim.info.id, claim.info.name, pid
        return bool(self.ledger.broker and self.ledger.run("restore", self.id, self.seconds, *job, int(known_lost)))

    def adopt(self, other: str) -> list[str]:
        return list(self._go_through_claims("adopt", other)["tokens"])

    def inspect(self, token: str) -> OrphanedClaim | None:
        record = self.ledger.ask("inspect", token)
        if record.get("lease") != self.id or "item" not in record:
            return None
        (item, data), started = record.job(record), record.get("started")
        info = self.ledger.messages.describe(item, data)
        if started:
            info = info._replace(id=record["id"], name=record["name"])
        claim = Claim(token, record["queue"], record["list"], item, data, info, float(started or 0))
        pid, tags = int(record["pid"]) if started else None, tuple(json.loads(record.get("tags", "[]")))
        return OrphanedClaim(claim, bool(started), bool(record.get("guarded")), pid, tags)

    def recover(self, token: str, cause: Cause) -> Verdict:
        return cast(Verdict, self.ledger.run("recover", self.id, token, cause).decode())

    def disown(self, orphaned: OrphanedClaim) -> None:
        """Leave a claim for any supervisor to recover, unless its job has started since it was inspected."""
        self.ledger.run("disown", self.id, orphaned.claim.token, orphaned.pid or "")

    def close(self) -> None:
        self.ledger.run("end_lease", self.id)

    def _go_through_claims(self, script: str, *args: str) -> Reply:
        reply = self.ledger.ask(script, self.id, self.seconds, *args)
        if gone := reply.get("claims_gone"):
            log.error("The records of %d running jobs were evicted or deleted; any that does not finish is lost", gone)
        return reply

    def _claim(self, reply: Reply, fields: dict[str, Any]) -> Claim:
        item, data = reply.job(fields)
        started_as = fields.get("id") or None
        info = JobInfo(started_as, fields["name"]) if started_as else self.ledger.messages.describe(item, data)
        if info.name == UNKNOWN_JOB:  # the worker that held it may have decoded it
            info = info._replace(name=fields.get("name") or UNKNOWN_JOB)
        since = float(fields["since"]) if "since" in fields else info.waits_since
        place = fields["token"], fields["queue"], fields["list"]
        hold = fields.get("gate") or None, fields.get("held_for")
        return Claim(*place, item, data, info, float(reply["now"]), since, *hold, started_as)

    def _ownership(self, script: str, *args: str | bytes | float) -> Ownership:
        return cast(Ownership, self.ledger.run_often(script, self.id, *args).decode())

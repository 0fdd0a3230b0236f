"""One connection's ledger: its keys, its scripts, and reading it. The files in lua/shared list the keys."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import Any

from redis import Redis

from watchbill.core.job import JobInfo
from watchbill.core.ledger.address import LedgerAddress
from watchbill.core.ledger.reply import Reply
from watchbill.core.redis.direct_connection import DirectConnection
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.redis.store import FORMAT
from watchbill.core.transport.broker import Broker
from watchbill.core.transport.protocols import MessageFormat, Transport

log = logging.getLogger("watchbill.ledger")
OWN_WORKER_SEEN_S = 300


@dataclass(frozen=True, slots=True)
class Summary:
    """One queue. Reading it costs the same however many jobs there are."""

    served: bool  # whether a supervisor serves the queue
    held_by: dict[str, int]  # every hold by reason, ready ones included
    listed: int = 0  # elements in the framework's own lists
    due: int = 0  # holds whose time has come
    lane: int = 0  # slow jobs that stepped aside for the fast lane
    turns: int = 0  # holds that wait only for their turn
    backlog_of: dict[str, int] = field(default_factory=dict)  # the three values with the most holds, and how many
    running: int = 0  # claims
    pulled: int = 0  # a counter of the jobs that supervisors have taken from the lists; it may restart from 0
    started: int = 0  # the same for the jobs that they have started
    missing: int = 0  # the same for the jobs whose record was evicted, expired or deleted before their turn
    oldest_s: float | None = None  # age of the oldest hold that is ready, or behind a gate
    oldest_undated: bool = False  # so that it may be older
    oldest_due_s: float | None = None
    longest_running_s: float | None = None
    error: str | None = None  # why one of its lists cannot be used

    @property
    def ready(self) -> int:
        """Holds that wait only for a process."""
        return self.due + self.lane + self.turns

    @property
    def held(self) -> int:
        """Holds that could not run even if a process were free."""
        return max(0, sum(self.held_by.values()) - self.ready)


@dataclass(frozen=True, slots=True)
class RunningJob:
    id: str
    job: str
    queue: str
    since: float
    tags: list[str]
    token: str = ""


@cache
def _script(dialect: str, name: str, outbox: bool) -> Script:
    shared = ["base", "lists", "turns", "holds", "claims", *(["failed"] if name.startswith(("fail", "start")) else [])]
    shared = [] if name == "finish_alike" else [*shared, *(["outbox"] if outbox else [])]
    parts = (lua(__package__, f"shared/{part}") for part in shared)
    return Script(lua(__package__, "prelude"), dialect, *parts, lua(__package__, name))


def registered(redis: Redis, namespace: str) -> list[tuple[str, str, dict[str, str]]]:
    """The adapter, key prefix and changed keys of each ledger on this Redis. An earlier release stored only two."""
    entries = map(json.loads, redis.hvals(f"{namespace}:ledgers"))
    return [(adapter, prefix, later[0] if later else {}) for adapter, prefix, *later in entries]


def left_behind(redis: Redis, namespace: str) -> set[str]:
    """The brokers outside Redis that have jobs on this one, and no live supervisor."""
    now = redis.time()[0]
    return {
        broker.decode()
        for prefix, broker in redis.hgetall(f"{namespace}:broker_ledgers").items()
        if redis.exists(*(prefix + key for key in (b"held", b"inboxes", b"outbox", b"leases")))
        and not redis.zcount(prefix + b"leases", now, "+inf")
    }


class Ledger:
    def __init__(
        self,
        address: LedgerAddress,
        transport: Transport,
        messages: MessageFormat,
        redis: Redis,
        namespace: str,
        broker: Broker | None = None,
    ) -> None:
        self.address, self.transport, self.messages, self.broker = address, transport, messages, broker
        self.redis = redis
        self.direct = DirectConnection(redis)
        self.namespace = namespace
        self.prefix = address.prefix(namespace)
        self._prefixes = self.prefix, transport.key_prefix  # every script's first arguments

    def script(self, name: str) -> Script:
        return _script(self.transport.dialect, name, self.broker is not None)

    def run(self, name: str, *args: bytes | str | float) -> Any:
        return self.script(name)(self.redis, *self._prefixes, *args)

    def run_often(self, name: str, *args: Any) -> Any:
        """For a caller that repeats a failed call: a direct connection does not notice beforehand that it is closed."""
        return self.direct.run(self.script(name), *self._prefixes, *args)

    def adapter_script(self, text: str) -> Callable[..., Any]:
        """An adapter's own Lua, run after the prelude and the dialect."""
        script = Script(lua(__package__, "prelude"), self.transport.dialect, text)
        return partial(script, self.redis, *self._prefixes)

    def ask(self, name: str, *args: Any, often: bool = False) -> Reply:
        """Run a script that replies with named fields."""
        reply = Reply((self.run_often if often else self.run)(name, *args))
        for job in reply.get("missing", ()):
            log.error(
                "Job %s of queue %s cannot run: its record has expired, or was evicted or deleted",
                job["id"],
                job["queue"],
            )
        return reply

    def register(self) -> None:
        """Leave what `watchbill release` needs to find this ledger from a URL alone."""
        entry = self.address.adapter, self.transport.key_prefix, self.transport.changed_keys
        # One whose broker is elsewhere is kept apart, since its jobs cannot be handed back without a login there.
        where = (self.broker.identity, "broker_ledgers") if self.broker else (json.dumps(entry), "ledgers")
        self.run("register", self.namespace, FORMAT, *where)

    def summaries(self, queues: Sequence[str]) -> dict[str, Summary]:
        found: dict[str, Summary] = {}
        names = iter(queues)
        # In batches, so that no call holds Redis for long.
        while batch := list(islice(names, 50)):
            asked = json.dumps([[queue, self.transport.lists(queue)] for queue in batch])
            found.update(zip(batch, (Summary(**row) for row in self.ask("summary", asked)["rows"]), strict=True))
        return found

    def now(self) -> float:
        """By the clock that holds and leases go by."""
        seconds, micros = self.redis.time()
        return float(seconds + micros / 1e6)

    def reconnect(self) -> None:
        self.redis.connection_pool.disconnect()

    def leases(self) -> int:
        return int(self.redis.zcard(f"{self.prefix}leases"))

    def periodic_cursor(self, entry: str) -> bytes:
        """As send_periodic.lua stored it, or empty."""
        return bytes(self.redis.hget(f"{self.prefix}schedules", entry) or b"")

    def periodic_cursors(self) -> Iterator[tuple[bytes, bytes]]:
        yield from self.redis.hscan_iter(f"{self.prefix}schedules", count=500)

    def note_own_worker(self) -> None:
        self.redis.set(f"{self.prefix}own_worker", 1, ex=OWN_WORKER_SEEN_S)

    def has_own_workers(self) -> bool:
        """Whether one of the user's own workers with Watchbill in it has been alive lately."""
        return bool(self.redis.exists(f"{self.prefix}own_worker"))

    def running(self, queue: str, offset: int = 0, limit: int = 50) -> list[RunningJob]:
        """The jobs that supervisors are running, longest first."""
        tokens = self.redis.zrange(f"{self.prefix}running:{queue}", offset, offset + limit - 1)
        with self.redis.pipeline(transaction=False) as pipe:
            for token in tokens:
                pipe.hmget(f"{self.prefix}claim:{token.decode()}", "id", "name", "started", "tags")
            found = zip(tokens, pipe.execute(), strict=True)
            rows = [[part.decode() for part in (*row, token)] for token, row in found if all(row)]
        return [RunningJob(id, name, queue, float(at), json.loads(tags), token) for id, name, at, tags, token in rows]

    def claimed(self, token: str) -> JobInfo | None:
        record = self.ask("inspect", token)
        return self.messages.describe(*record.job(record)) if "item" in record else None

"""The roster of running supervisors, which each of them refreshes about once a second."""

import os
import socket
import time
from typing import Literal

import psutil
from pydantic import BaseModel

from watchbill.core.redis.store import Store, for_each

# A supervisor that was killed stays listed as silent for this long, unless its host starts it again.
FORGET_AFTER = 86400


def this_host() -> str:
    return os.environ.get("WATCHBILL_HOST") or socket.gethostname()


class QueueShare(BaseModel):
    processes: int  # with balance = false every queue reports the whole pool
    running: int
    target: int
    reason: str = ""
    paused: bool = False


class SupervisorState(BaseModel):
    id: str
    name: str
    host: str
    pid: int
    master: str  # the id of the `watchbill run` that started it
    connection: str
    state: Literal["running", "paused", "draining", "failing"]
    processes: int
    running: int
    min_processes: int
    max_processes: int
    queues: dict[str, QueueShare]
    takes_turns: bool = False  # a pool of an earlier release does not see the jobs that wait for their turn
    lease: float
    started_at: float
    seen_at: float = 0
    error: str | None = None  # why it is failing: its workers cannot boot
    fixed: int | None = None  # the count that `watchbill scale` asked for
    allowed: int | None = None  # how many of those its limits allow
    limit: str = ""  # the limit that binds then, in words
    silent: bool = False  # set on reading: not heard from for more than two leases


class Decision(BaseModel):
    """A change in a queue's process count, and why."""

    at: float
    supervisor: str
    host: str
    queue: str
    before: int
    after: int
    reason: str


def _is_replaced(peer: SupervisorState, ours: SupervisorState, now: float) -> bool:
    """Whether an entry is our own dead predecessor's, which must not take a share of the demand or raise an alert."""
    quiet = abs(now - peer.seen_at)
    # Not by the pid alone: containers can share a host name.
    dead = peer.silent or (quiet > 2 and not psutil.pid_exists(peer.pid))
    return quiet > FORGET_AFTER or (peer.host == ours.host and dead)


class Fleet:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._key = store.key("supervisors")

    def report(self, state: SupervisorState) -> list[SupervisorState]:
        """Refresh one supervisor's entry, and return its live namesakes on other hosts or in other runs."""
        now = self.store.now()
        namesakes = self.store.key("supervisors", state.name)
        text = state.model_copy(update={"seen_at": now}).model_dump_json()
        self.store.write(
            ("HSET", namesakes, state.id, text),
            ("EXPIRE", namesakes, FORGET_AFTER),
            ("SADD", self._key, state.name),
            ("EXPIRE", self._key, FORGET_AFTER),
        )
        found = self._parse(self.store.redis.hvals(namesakes), now)
        peers = []
        for peer in found:
            if _is_replaced(peer, state, now):
                self.leave(peer.name, peer.id)
            elif peer.id != state.id and abs(now - peer.seen_at) <= peer.lease:
                peers.append(peer)
        return peers

    def leave(self, name: str, id: str) -> None:
        self.store.redis.hdel(self.store.key("supervisors", name), id)

    def supervisors(self) -> list[SupervisorState]:
        """Every supervisor that has not stopped in good order, silent ones included."""
        keys = [self.store.key("supervisors", name.decode()) for name in self.store.redis.smembers(self._key)]
        texts = [text for group in for_each(self.store.redis, "hvals", keys) for text in group]
        return sorted(self._parse(texts, self.store.now()), key=lambda state: (state.name, state.host, state.id))

    def record(self, connection: str, decisions: list[Decision]) -> None:
        for decision in decisions:
            key = self.store.key("decisions", connection, decision.queue)
            self.store.write(
                ("LPUSH", key, decision.model_dump_json()), ("LTRIM", key, 0, 49), ("EXPIRE", key, 7 * 86400)
            )

    def decisions(self, connection: str, queue: str, limit: int = 20) -> list[Decision]:
        """The balancer's latest decisions about a queue, newest first; 50 are kept."""
        texts = self.store.redis.lrange(self.store.key("decisions", connection, queue), 0, limit - 1)
        return [Decision.model_validate_json(text) for text in texts]

    def mark_deploy(self, host: str) -> None:
        key = self.store.key("deploys")
        mark = "ZADD", key, self.store.now(), f"{time.time_ns()} {host}"
        self.store.write(mark, ("ZREMRANGEBYRANK", key, 0, -1001), ("EXPIRE", key, 30 * 86400))

    def deploys(self, since: float) -> list[tuple[float, str]]:
        """When, and on which host, `watchbill run` started or reloaded."""
        marks = self.store.redis.zrangebyscore(self.store.key("deploys"), since, "+inf", withscores=True)
        return [(at, member.decode().partition(" ")[2]) for member, at in marks]

    @staticmethod
    def _parse(texts: list[bytes], now: float) -> list[SupervisorState]:
        states = [SupervisorState.model_validate_json(text) for text in texts]
        for state in states:
            state.silent = abs(now - state.seen_at) > 2 * state.lease  # Redis's clock may have stepped back
        return states

"""Redis settings that can lose jobs, and clocks that disagree."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from redis import Redis, ResponseError

from watchbill.adapters.doctor.facts import Facts
from watchbill.adapters.protocol.finding import Finding
from watchbill.core.figures import seconds

MAX_SKEW = 2
_SET_THE_CLOCKS = "Run NTP on every host."


def examine_server(redis: Redis, server: str) -> Iterator[Finding]:
    settings: dict[str, Any] = {}
    # Hosted servers often forbid one or the other. What cannot be read is not reported.
    with contextlib.suppress(ResponseError):
        settings |= redis.info()
    with contextlib.suppress(ResponseError):
        settings |= redis.config_get("save")
    yield from _eviction(str(settings.get("maxmemory_policy", "")), server)
    if settings.get("aof_enabled") == 0 and settings.get("save") == "":
        yield Finding(
            code="no_persistence",
            severity="warning",
            message=f"Redis at {server} writes nothing to disk, so a restart loses every job.",
            fix="Set appendonly yes.",
        )
    yield from _skew(redis, server)


def _eviction(policy: str, server: str) -> Iterator[Finding]:
    if policy.startswith(("allkeys", "volatile")):
        everything = policy.startswith("allkeys")
        lost = "whole queues" if everything else "keys that expire, such as idempotency keys, locks and results"
        yield Finding(
            code="eviction_policy",
            severity="error" if everything else "warning",
            message=f"Redis at {server} has maxmemory-policy {policy}. When it is full, it silently deletes {lost}.",
            fix="Set maxmemory-policy noeviction, and keep caches on another server.",
        )


def _skew(redis: Redis, server: str) -> Iterator[Finding]:
    before = time.time()
    whole, micros = redis.time()
    theirs = whole + micros / 1e6
    # Only what the round trip cannot explain.
    if (skew := max(before - theirs, theirs - time.time())) > MAX_SKEW:
        yield Finding(
            code="clock_skew",
            severity="warning",
            message=f"This host's clock is {seconds(skew)} {'ahead of' if before > theirs else 'behind'} Redis at "
            f"{server}. Countdowns, and the waits of jobs that it sends, are off by as much.",
            fix=_SET_THE_CLOCKS,
        )


def producers_skew(facts: Facts) -> Iterator[Finding]:
    if facts.stamps_ahead > MAX_SKEW:
        yield Finding(
            code="clock_skew",
            severity="warning",
            message=f"A job on {facts.connection} says that it was sent {seconds(facts.stamps_ahead)} from now, "
            "so a producer's clock is ahead of Redis.",
            fix=_SET_THE_CLOCKS,
        )


CHECKS = (producers_skew,)

"""Deciding where waiting jobs belong, and moving them there in batches."""

import contextlib
import signal
import time
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

from redis import ResponseError

from watchbill.core.execution.services import Services
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Holds, Summary, Terms
from watchbill.core.ledger.unsorted import Seen, Unsorted
from watchbill.core.policies.keys import Values
from watchbill.core.policies.limits import reason_of
from watchbill.core.policies.values import NO_VALUE, value_of
from watchbill.core.supervisor.worker.runner import JobCall
from watchbill.core.waits.arrivals import first_seen

FIRST_BATCH, LARGEST_BATCH = 4, 256
MOST_FROM_BROKER = 256 << 20  # bytes of one queue's backlog that leave a broker outside Redis
BATCH_LIMIT = 60  # seconds; reading a job runs the application's code, which may hang
SLICE = 0.25  # seconds on one queue before the others are looked at

_Gates = tuple[tuple[str, str | None], ...]  # those that a job must pass, each with its `per` value
ReadCall = Callable[[str, bytes, dict[bytes, bytes]], JobCall]


class _Job(NamedTuple):
    seen: Seen
    info: JobInfo
    value: str | None = None  # None if it has no `fair_by`
    gates: _Gates = ()


class Sorting:
    def __init__(self, services: Services, read_call: ReadCall) -> None:
        self._services, self._read_call, self._ledger = services, read_call, services.ledger
        self._unsorted, self._holds = Unsorted(services.ledger), Holds(services.ledger)
        self._most_bytes = MOST_FROM_BROKER
        with contextlib.suppress(ResponseError):
            if self._ledger.broker and (limit := self._ledger.redis.info("memory").get("maxmemory")):
                self._most_bytes = min(MOST_FROM_BROKER, limit // 10)
        self._by_name: dict[str, _Gates] = {}  # of the classes whose arguments make no difference

    def sort(self, queues: Collection[str]) -> dict[str, int]:
        """Returns how many jobs left their lists."""
        moved = {}
        for queue, summary in self._ledger.summaries(list(queues)).items():
            until = time.monotonic() + SLICE
            for line in self._unsorted.lines(queue) if summary.due or summary.turns else ():
                self._sort_line(queue, line, summary, until)
            keys = self._ledger.transport.lists(queue) if summary.listed else []
            moved[queue] = sum(self._sort_list(queue, key, summary, until) for key in keys)
        return moved

    def _sort_line(self, queue: str, line: str, summary: Summary, until: float) -> None:
        """Countdowns and retries that have come due, and jobs whose limit has filled since they were sorted."""
        passed, in_turns = 0, line.startswith("turns:")
        if in_turns and not summary.held_by.keys() & {"downstream", "overlap"}:
            return
        for size in _growing(until):
            seen = self._unsorted.in_line(line, passed, size)
            # One that is not due by its own time was let out to be dropped as revoked.
            jobs = [self._read(queue, each) for each in seen if not each.gate]
            jobs = [job for job in jobs if (job.info.due or 0) <= job.seen.now]
            decided = self._decide(jobs, summary.turns > 0)
            batch = [(job, terms) for job, terms in decided if terms and not (in_turns and terms.reason == "turn")]
            if not (moved := self._unsorted.move(queue, line, batch)):
                return
            passed += len(seen) - moved

    def _sort_list(self, queue: str, key: str, summary: Summary, until: float) -> int:
        """It stops at a job that need not be held, since that one is the next to start."""
        total, by_turns, services = 0, summary.turns > 0, self._services
        where = services.connection, queue, self._ledger.transport.lists(queue).index(key)
        arrivals = cache(lambda: first_seen(services.project.store, *where, summary.pulled))
        for size in _growing(until):
            seen, batch = self._unsorted.in_list(key, size), list[tuple[Seen, Terms]]()
            if not seen or self._is_store_full(summary, total, seen):
                break
            for job, terms in self._decide([self._read(queue, each) for each in seen], by_turns):
                if terms is None:
                    break
                if terms.since is None:  # each a little later than the last, which keeps their order in `release`
                    place = total + len(batch)
                    terms = terms._replace(since=min(arrivals()(place), job.now) + place * 2e-6, undated=True)
                batch.append((job, terms))
            by_turns |= any(terms.reason == "turn" for _, terms in batch)
            total += self._unsorted.divert(queue, key, batch)
            if len(batch) < len(seen):
                break
        return total

    def _is_store_full(self, summary: Summary, moved: int, seen: list[Seen]) -> bool:
        """Taking the held jobs to be as large as those that it has just seen."""
        mean_bytes = sum(len(each.item) for each in seen) / len(seen)
        return bool(self._ledger.broker) and (sum(summary.held_by.values()) + moved) * mean_bytes > self._most_bytes

    def _decide(self, jobs: list[_Job], by_turns: bool) -> Iterator[tuple[Seen, Terms | None]]:
        """While a queue goes by turns, the jobs without `fair_by` take theirs together."""
        waiting = self._holds.counts_at({gate for job in jobs for gate, _ in job.gates})
        for seen, info, value, gates in jobs:
            began, by_turns = seen.since or info.waits_since, by_turns or value is not None
            gate, per = next((each for each in gates if waiting[each[0]]), (None, None))
            if info.due and info.due > seen.now:
                yield seen, Terms.until_due(info)
            elif gate:
                whose = per if value is None else value
                yield seen, Terms(info.id, info.name, reason_of(gate), began, gate=gate, last=True, value=whose)
            else:
                yield seen, Terms(info.id, info.name, "turn", began, value=value or NO_VALUE) if by_turns else None

    def _read(self, queue: str, seen: Seen) -> _Job:
        """A job that cannot be read waits with those that have no value, and a worker then says what is wrong."""
        describe = self._ledger.messages.describe
        if self._by_name and (info := describe(seen.item, seen.data)).name in self._by_name:
            return _Job(seen, info, None, self._by_name[info.name])
        with contextlib.suppress(Exception, SystemExit):
            return self._understood(seen, *self._read_call(queue, seen.item, seen.data))
        return _Job(seen, describe(seen.item, seen.data))

    def _understood(self, seen: Seen, info: JobInfo, func: Any, args: Any, kwargs: Any) -> _Job:
        policy, values = self._services.policies.resolve(info.name, func), Values(func, args, kwargs)
        value = None if policy.fair_by is None else value_of(policy.fair_by, values, policy.masker)
        with contextlib.suppress(Exception):  # a lock's name may need what only a worker has
            gates = self._services.guards.limits.gates(policy, values) if policy.guarded else []
            job = _Job(seen, info, value, tuple((gate["gate"], gate.get("value")) for gate in gates))
            if gates and value is None and not policy.without_overlapping and all(per is None for _, per in job.gates):
                self._by_name[info.name] = job.gates
            return job
        return _Job(seen, info, value)


def _growing(until: float) -> Iterator[int]:
    """Sizes of batches. Small at first, since most looks find nothing to move."""
    size = FIRST_BATCH
    while size == FIRST_BATCH or time.monotonic() < until:
        signal.alarm(BATCH_LIMIT)
        yield size
        size = min(size * 4, LARGEST_BATCH)

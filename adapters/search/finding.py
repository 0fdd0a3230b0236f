"""One search through every state: the brokers, the ledgers and the history."""

import math
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from redis import RedisError

from watchbill.adapters.search.kept import HEADERS_ONLY, Kept
from watchbill.adapters.search.query import Query
from watchbill.adapters.search.shown import Showing, ShownJob
from watchbill.adapters.search.story import Story, tell
from watchbill.core.figures import count
from watchbill.core.history import Entry, History
from watchbill.core.history.reader import LOGS, words_of
from watchbill.core.history.started import started_jobs
from watchbill.core.ledger.contents import LONGEST, Batches
from watchbill.core.masking import Masker
from watchbill.core.operations.failures import ledgers
from watchbill.core.project import Project
from watchbill.core.redis.outage import cause
from watchbill.core.status import QueueStatus

QUICK = 0.4  # seconds for the jobs that have not ended
_HISTORY_TIMES = 10  # the history may take this many times as long; at its default size it needs far less
_LEAST_JOBS = 1000  # read however long they take, so that a busy host still searches a small backlog whole
_CHILDREN = 100
_MOST_SOUGHT = 100  # jobs that should be waiting, in one search
_GONE = "Gone from its queue: it was purged, or ran out of sight"
# A job can be in two places as it moves, or have an old failure. The first of these says where it is.
_PRECEDENCE = ("running", "held", "waiting", "failed", "revoked", "done", "unknown")


@dataclass
class Results:
    jobs: list[ShownJob] = field(default_factory=list)  # those that have not ended first, then the newest
    more: bool = False  # others match too
    loose: bool = False  # nothing matched exactly, so these have the number inside a longer one
    gaps: list[str] = field(default_factory=list)  # what was not searched, in sentences
    out_of_time: bool = False  # a longer search would look further


class Search:
    """`queues` are those of a recent sample. `seconds` bounds the time spent on backlogs."""

    def __init__(self, project: Project, masker: Masker, queues: Sequence[QueueStatus], seconds: float = QUICK) -> None:
        self._project, self._rows, self._seconds = project, queues, seconds
        self.showing = Showing(project.config, masker)
        self.history = History(project.store, project.config)

    def find(self, text: str, limit: int) -> Results:
        query = Query(text)
        results = self._find(query, limit)
        return self._find(Query(text, loose=True), limit) if query.nearly_matched and not results.jobs else results

    def story(self, id: str, connection: str | None = None) -> tuple[Story | None, Results]:
        """None if no trace of the job is found. The results have its children, and say where we could not look."""
        id, results = id.strip(), Results()

        def related(job: ShownJob | Entry) -> bool:
            here = connection is None or self._place(job.connection) == self._place(connection)
            return here and id in (job.id, job.parent)

        words = words_of(id)
        live = self._live(id, re.findall(r"\w+", id.casefold()), related, _CHILDREN + 1, results, failed=False)
        entries = [self.showing.entry(each) for each in self._entries(words, results) if related(each)]
        jobs = self._merged(live, entries, seek=not results.gaps)
        if not (job := next((each for each in jobs if each.id == id), None)):
            return None, results
        children = sorted((each for each in jobs if each.id != id), key=lambda each: each.at or 0)
        results.jobs, results.more = children[:_CHILDREN], len(children) > _CHILDREN
        return tell(job, [each for each in entries if self._key(each) == self._key(job)]), results

    def running(self, connection: str, queue: str) -> list[ShownJob]:
        """Longest first, on any kind of worker."""
        kept = Kept(self._project, connection, self.showing)
        places = [batches for name, batches in kept.places([queue]) if name.startswith("the running")]
        jobs = kept.show([job for batches in places for batch in batches for job in batch])
        jobs += [job for job in self._started(connection) if job.queue == queue]
        return self._merged(jobs, [])[::-1]

    def _find(self, query: Query, limit: int) -> Results:
        results = Results(loose=query.loose)
        live = self._live(query.text, self.showing.in_message(query.words), query.matches, limit + 1, results)
        entries: list[Entry] = []
        for source in (*LOGS, None):
            found = set()
            for entry in self._entries(words_of(*query.terms), results, [source]):
                # First as it is stored, since masking it again is slow.
                if query.matches(entry) and query.matches(entry := self.showing.entry(entry)):
                    entries.append(entry)
                    found.add(self._key(entry))
                    if len(found) > limit:
                        break
        jobs = self._merged(live, entries, seek=not results.gaps and len(live) <= limit)
        results.jobs, results.more = jobs[:limit], len(jobs) > limit
        return results

    def _entries(
        self, words: list[str], results: Results, logs: Iterable[str | None] = (*LOGS, None)
    ) -> Iterator[Entry]:
        deadline = time.monotonic() + _HISTORY_TIMES * self._seconds
        for log in logs:
            for page in self.history.scan(log, words) if log else [self.history.of_earlier_release()]:
                yield from page
                if time.monotonic() > deadline:
                    results.gaps.append("Only the newest part of the history was searched.")
                    results.out_of_time = True
                    return

    def _live(
        self,
        id: str,
        words: list[str],
        matches: Callable[[ShownJob], bool],
        limit: int,
        results: Results,
        failed: bool = True,
        any_word: bool = False,
    ) -> list[ShownJob]:
        """The places take turns, so that one huge backlog does not keep the search from the others."""
        deadline, found, read, unread = time.monotonic() + self._seconds, list[ShownJob](), 0, 0
        pending = deque[tuple[Kept, str, Batches]]()
        for connection in ledgers(self._project):
            kept = Kept(self._project, connection, self.showing)
            try:
                found += filter(matches, [*kept.with_id(id), *self._started(connection)])
                places = kept.places(self._queues(kept, results))
            except RedisError as error:
                results.gaps.append(f"The Redis of {connection} does not answer ({cause(error)}).")
                continue
            places += [("the failed list", kept.contents.failed())] * failed
            pending += ((kept, *place) for place in places)
        while pending and len(found) < limit and (read < _LEAST_JOBS or time.monotonic() < deadline):
            kept, _, batches = pending[0]
            if (batch := next(batches, None)) is None:
                pending.popleft()
                continue
            likely = kept.having(words, batch, any if any_word else all)
            found += filter(matches, kept.show(likely, () if any_word else words))
            read += max(len(batch), 20)
            unread += sum(job.item is None or job.reason == HEADERS_ONLY for job in batch)
            pending.rotate(-1)
        if len(found) < limit and pending:
            self._note_unfinished([(kept.connection, name) for kept, name, _ in pending], results)
        if unread:
            results.gaps.append(f"The arguments of {count(unread, 'job')} over {LONGEST >> 10} kB were not searched.")
        return found

    def _queues(self, kept: Kept, results: Results) -> list[str]:
        connection = kept.connection
        rows = [row for row in self._rows if row.connection == connection]
        if self._project.connections[connection].broker:
            results.gaps.append(
                f"Jobs that wait in the broker of {connection} were not searched: reading one would take it."
            )
        if kept.may_run_unseen(rows):
            results.gaps.append(
                f"Jobs that run outside `watchbill run` on {connection} were not searched: no events are being heard."
            )
        return [row.queue for row in rows if not row.error]

    def _note_unfinished(self, places: list[tuple[str, str]], results: Results) -> None:
        several = len(self._project.connections) > 1
        names = list(dict.fromkeys(f"{name} on {connection}" if several else name for connection, name in places))
        listed = "; ".join(names[:5]) + (f"; and {len(names) - 5:,} more places" if names[5:] else "")
        results.gaps.append(f"There was time for only the newest of: {listed}.")
        results.out_of_time = True

    def _started(self, connection: str) -> list[ShownJob]:
        return [*map(partial(self.showing.started, connection), started_jobs(self._project.store, connection) or ())]

    def _merged(self, live: list[ShownJob], entries: list[Entry], seek: bool = False) -> list[ShownJob]:
        """Each job once, in the state in which it is now. `seek` looks in the backlogs for those that should wait."""
        entries = sorted(entries, key=lambda entry: (entry.attempt > 0, entry.at))
        ended = {
            self._key(entry): self.showing.ended(entry, state)
            for entry, state in zip(entries, self.history.states(entries), strict=True)
        }
        # A failure stays in its list when the job is sent again under the same id, and succeeds.
        done = {self._key(job): job.at or 0 for job in (*live, *ended.values()) if job.state == "done"}
        live = [job for job in live if job.state != "failed" or done.get(self._key(job), 0) < (job.at or math.inf)]
        seen = set(map(self._key, live))
        # One that was to run again may not match as it waits, since its tags are known only in a worker.
        again = {key: self._now(job) for key, job in ended.items() if job.state == "waiting" and key not in seen}
        missing = [ended[key] for key, now in again.items() if not now] if seek else []
        jobs: dict[tuple[object, str], ShownJob] = {}
        for job in sorted(
            chain(live, *again.values(), self._sought(missing[:_MOST_SOUGHT])),
            key=lambda job: _PRECEDENCE.index(job.state),
        ):
            past = ended.get(self._key(job), job)
            fuller = {name: getattr(past, name) or getattr(job, name) for name in ("arguments", "tags")}
            jobs.setdefault(self._key(job), job._replace(at=job.at or past.at, error=job.error or past.error, **fuller))
        return sorted((ended | jobs).values(), key=lambda job: (job.state not in _PRECEDENCE[:3], -(job.at or 0)))

    def _sought(self, jobs: list[ShownJob]) -> list[ShownJob]:
        """Where they are. One is gone only if every place was read."""
        wanted, results = (
            {self._key(job): job for job in jobs if job.connection in self._project.connections},
            Results(),
        )
        if not wanted:
            return []
        words = [max(re.findall(r"\w*", job.id.casefold()), key=len) for job in wanted.values()]
        ids = {job.id for job in wanted.values()}
        live = self._live("", words, lambda job: job.id in ids, sys.maxsize, results, failed=False, any_word=True)
        gone = [] if results.gaps else [job._replace(state="unknown", held_for=_GONE) for job in wanted.values()]
        return [job for job in live if self._key(job) in wanted] + gone

    def _now(self, job: ShownJob) -> list[ShownJob]:
        if job.connection not in self._project.connections:
            return []
        running = self._project.ledger(job.connection).running(job.queue, 0, 1000)
        started = [job._replace(state="running", at=each.since) for each in running if each.id == job.id]
        return started or Kept(self._project, job.connection, self.showing).with_id(job.id)

    def _key(self, job: ShownJob | Entry) -> tuple[object, str]:
        return self._place(job.connection), job.id

    def _place(self, connection: str) -> object:
        """Connections that share a ledger share their jobs."""
        if connection not in self._project.connections:
            return connection
        ledger = self._project.ledger(connection)
        return ledger.address.endpoint.server, ledger.address.endpoint.db, ledger.prefix

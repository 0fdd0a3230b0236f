"""Keeping one connection's records up to date with its entries and with the runs that end."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from watchbill.core.redis.store import Store
from watchbill.core.schedules.ends import End
from watchbill.core.schedules.entry import Entry, Listing
from watchbill.core.schedules.record import (
    RESTART,
    Record,
    count,
    define,
    forget_due,
    look_ahead,
    resume,
    table_key,
    whose,
)
from watchbill.core.schedules.records import Records

GAP = 5  # seconds between two steps, past which we were down

# Whether the record's runs are recorded by their workers, learnt of by a checker, or (None) not seen at all.
Visibility = Callable[[Record], bool | None]


class Watcher:
    """One leads at a time. If two do, the one that is behind saves nothing."""

    def __init__(
        self, store: Store, connection: str, *, runs_jobs: bool, sends: bool | None, lasts: bool = True
    ) -> None:
        """`sends` is None in a process that only watches what `watchbill run` is to send."""
        self._sends, self._allowance = sends, RESTART * lasts
        self._store, self._stored, self._runs_jobs = store, Records(store, connection), runs_jobs
        self.records: dict[str, Record] = {}
        self._version: str | None = None
        self._listing: Listing | None = None
        self._changed: set[str] = set()

    def step(
        self, listing: Listing, first_hand: Visibility, unsent: dict[str, str], problem: str | None = None
    ) -> None:
        """`unsent` says why entries could not be sent, and `problem` why the listing is old or incomplete."""
        summary, ends, now = self._stored.summary(), self._stored.ends(), self._store.now()
        taking_over, self._version, self._changed = summary.version != self._version, None, set()
        if taking_over:
            self.records = self._stored.all()
        before, relisted = set(self.records), taking_over or listing is not self._listing
        self._count(listing, sorted(map(End.stored, ends.values()), key=lambda end: end.at))
        if summary.seen_at and (taking_over or now - summary.seen_at > GAP):
            for record in self.records.values():
                with self._changing(record):
                    entry, heard = listing.entries.get(record.key), bool(first_hand(record))
                    resume(record, entry, summary.seen_at, now, allowance=self._allowance, heard=heard)
        if relisted:
            self._define(listing, now)
        for record in self.records.values():
            reason = listing.broken.get(record.key) or unsent.get(record.key)
            self._refresh(record, listing.entries.get(record.key), now, first_hand(record) is not None, reason)
        late = sorted(key for key, record in self.records.items() if record.is_late(now))
        self._listing, self._version = (
            listing,
            self._stored.save(
                *(summary, now),
                changed=[self.records[key] for key in self._changed & self.records.keys()],
                removed=before - self.records.keys(),
                counted=ends,
                watched=self._watched() if relisted else None,
                late=zlib.crc32("\n".join(late).encode()),
                problem=problem,
            ),
        )

    def _count(self, listing: Listing, ends: list[End]) -> None:
        by_job: defaultdict[str, list[tuple[Record, Entry | None]]] = defaultdict(list)
        for record in self.records.values() if ends else ():
            by_job[record.job].append((record, listing.entries.get(record.key)))
        for end in ends:
            for record, entry in whose(end, by_job[end.job]):
                with self._changing(record):
                    count(record, entry, end)
                    record.ran_supervised = self._runs_jobs

    def _define(self, listing: Listing, now: float) -> None:
        for key, record in list(self.records.items()):
            covered = listing.exclusive or record.origin in listing.origins or not record.job
            if covered and key not in listing.entries and key not in listing.broken:
                del self.records[key]
        for key, entry in listing.entries.items():
            old = self.records.get(key)
            ours = bool(old and old.sent_by_us if self._sends is None else self._sends and entry.prepare)
            if (new := define(old, entry, now, sent_by_us=ours)) != old:
                self.records[key] = new
                self._changed.add(key)
        for key in listing.broken.keys() - self.records.keys():
            self.records[key] = Record(key=key, name=key.removeprefix(table_key("")), job="", since=now)

    def _refresh(self, record: Record, entry: Entry | None, now: float, visible: bool, problem: str | None) -> None:
        visible |= record.is_late(now)  # it stays late until a success is seen
        ahead = record.due is not None and (record.next_due_at or 0) > now and record.key not in self._changed
        if (record.visible, record.problem) == (visible, problem) and (ahead or entry is None):
            return
        was, unchanged = record.model_copy(), record.key not in self._changed
        with self._changing(record):
            if visible and not record.visible:
                forget_due(record, entry, now)
            record.visible, record.problem = visible, problem
            if entry:
                look_ahead(record, entry, now)
        if unchanged and record == was:
            self._changed.remove(record.key)

    @contextmanager
    def _changing(self, record: Record) -> Iterator[None]:
        """A schedule is the application's code, and one that raises must not stop the others."""
        self._changed.add(record.key)
        try:
            yield
        except Exception as error:
            record.due, record.problem = None, f"Its schedule cannot say when it is due ({type(error).__name__})."

    def _watched(self) -> set[str]:
        calls = (f"{record.job} {record.call}" for record in self.records.values() if record.call is not None)
        return {*(record.job for record in self.records.values()), *calls}

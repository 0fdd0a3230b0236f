"""A connection's entries with the [schedules] tables laid over them. A table's own job is watched, and never sent."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from zoneinfo import ZoneInfo

from watchbill.core.config import Config
from watchbill.core.config.problems import Problem
from watchbill.core.config.schedules import ScheduleSettings
from watchbill.core.schedules.entry import MAX_ENTRIES, Entry, Listing, Source, every
from watchbill.core.schedules.record import table_key


class WithTables:
    def __init__(self, source: Source, config: Config, connection: str) -> None:
        self._source, self._only = source, len(config.connections) == 1
        self.reread_every, self.outcome_kept = source.reread_every, source.outcome_kept
        self.take_over, self.has_job, self.other_senders = source.take_over, source.has_job, source.other_senders
        self._tables = {name: each for name, each in config.schedules.items() if each.connection in (None, connection)}
        self._read: Listing | None = None
        self._listing = Listing()

    def read(self) -> Listing:
        if (own := self._source.read()) is not self._read:
            entries, broken = dict(islice(own.entries.items(), MAX_ENTRIES)), dict(own.broken)
            if len(own.entries) > MAX_ENTRIES:
                broken["(the rest)"] = f"Only {MAX_ENTRIES:,} entries of a connection are watched and sent."
            for name, table in self._tables.items():
                entries |= {entry.key: entry for entry in self._entries_of(name, table, entries)}
            self._read = own
            self._listing = replace(own, entries=entries, broken=broken, origins=own.origins | {"table"})
        return self._listing

    def faults(self) -> Iterator[Problem]:
        for name, table in self._tables.items():
            if self._is_ours(table) and self.has_job(table.job) is False and not self._may_send(table.job):
                yield Problem(("schedules", name, "job"), f'the application has no job "{table.job}"')

    def _may_send(self, job: str) -> bool:
        """An entry can send a job that only another application's workers have."""
        try:
            return any(entry.job == job for entry in self._source.read().entries.values())
        except Exception:
            return True

    def _is_ours(self, table: ScheduleSettings) -> bool:
        return self._only or table.connection is not None

    def _entries_of(self, name: str, table: ScheduleSettings, entries: dict[str, Entry]) -> list[Entry]:
        if not (table.cron or table.every):
            of_job = [entry for entry in entries.values() if entry.job == table.job and entry.origin != "table"]
            # A table that is named after an entry is for that one alone.
            named = [entry for entry in of_job if entry.name == name]
            others = [entry for entry in of_job if entry.name not in self._tables]
            return [replace(entry, table=name, grace=table.grace) for entry in named or others]
        known = self._is_ours(table) or self.has_job(table.job)
        if known is False:
            return []
        when, next_after = _timing(table)
        made = Entry(table_key(name), name, table.job, when, next_after, interval=bool(table.every), origin="table")
        return [replace(made, table=name, grace=table.grace, guessed=not known, outcome_kept=self.outcome_kept)]


def _timing(table: ScheduleSettings) -> tuple[str, Callable[[float], float]]:
    if seconds := table.every:
        return every(seconds), lambda last: last + seconds
    from watchbill.adapters.schedules.cron_lines import next_after

    zone = table.timezone or "UTC"
    return f"{table.cron} ({zone})", partial(next_after, table.cron or "", ZoneInfo(zone))

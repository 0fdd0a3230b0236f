"""django-celery-beat's entries. Its own scheduler lists only those of the next hours, and writes as it reads."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connections
from django.db.models import F
from kombu.utils.json import loads

from watchbill.adapters.celery.schedules.entries import Entries, fault, key_of
from watchbill.core.figures import stamp
from watchbill.core.schedules.entry import MAX_ENTRIES, Entry, Listing

log = logging.getLogger("watchbill.schedules")

_FULL_READ_EVERY = 60  # a bulk update leaves no mark of its change
_SCHEDULES = ("interval", "crontab", "solar", "clocked")
_PROGRESS = ("last_run_at", "total_run_count", "date_changed")


class DatabaseEntries:
    reread_every = 2.0

    def __init__(self, scheduler: Any, entries: Entries) -> None:
        self._scheduler, self._entries, self._rows = scheduler, entries, scheduler.Model._default_manager
        self._listing, self._read_at = Listing(), -float(_FULL_READ_EVERY)
        self._mark: object = None
        self._contents: object = None

    def read(self) -> Listing:
        try:
            mark = self._scheduler.Changes.last_change()
            if mark != self._mark or time.monotonic() - self._read_at >= _FULL_READ_EVERY:
                self._list()
                self._mark, self._read_at = mark, time.monotonic()
            return self._listing
        finally:
            _close_old_connections()

    def has(self, names: list[str]) -> set[str]:
        return set(self._rows.filter(name__in=names).values_list("name", flat=True))

    def take_over(self, own: dict[str, Any]) -> None:
        for name, fields in own.items():
            options = dict(fields.get("options") or {})
            if name == "celery.backend_cleanup":
                options.setdefault("expire_seconds", options.get("expires"))
            try:
                self._scheduler.Entry.from_entry(name, app=self._entries.app, **{**fields, "options": options})
            except DatabaseError:
                raise
            except Exception as error:
                log.warning("django-celery-beat cannot store %s (%s)", key_of(name), type(error).__name__)

    def is_sending(self) -> bool:
        return False  # it holds no lock

    def _list(self) -> None:
        listing, contents = Listing(), []
        for name, row in self._enabled():
            try:
                if isinstance(row, Exception):
                    raise row
                fields = [value for key, value in vars(row).items() if key[0] != "_" and key not in _PROGRESS]
                entry = self._entry(row)
                listing.entries[entry.key] = entry
                contents.append((fields, entry.when))
            except DatabaseError:
                raise
            except Exception as error:
                listing.broken[key_of(name)] = fault(error)
        if (contents, listing.broken) != self._contents:
            self._listing, self._contents = listing, (contents, listing.broken)

    def _enabled(self) -> Iterator[tuple[str, Any]]:
        rows = self._rows.filter(enabled=True).select_related(*_SCHEDULES).order_by("pk")
        try:
            yield from [(row.name, row) for row in rows[: MAX_ENTRIES + 1]]
        except DatabaseError:
            raise
        except Exception:  # one row, as with an unknown time zone, fails the whole query
            for name in rows.values_list("name", flat=True)[: MAX_ENTRIES + 1]:
                try:
                    yield name, rows.get(name=name)
                except Exception as error:
                    yield name, error

    def _entry(self, row: Any) -> Entry:
        # First, since its Entry disables a row in which it finds these faults.
        _ = row.schedule, loads(row.args or "[]"), loads(row.kwargs or "{}")
        last_sent, start, end = map(_seconds, (row.last_run_at, row.start_time, row.expires))
        entry = self._entries.of(self._scheduler.Entry(row, app=self._entries.app), origin="stored")
        # A row that has never run is due from when it was saved, or at its start.
        first = 0 if row.clocked or (start and entry.interval) else row.date_changed and row.date_changed.timestamp()
        limits = "".join(f", {word} {stamp(at)}" for word, at in [("from", start), ("until", end)] if at)
        own_next, own_wait, interval = entry.next_after, entry.wait, entry.interval

        def next_after(last: float) -> float | None:
            due = own_next(last if interval or row.clocked else max(last, (start or 0) - 1))
            due = due and max(due, start or 0)
            return None if due and end and due >= end else due

        def wait(last: float, now: float) -> float:
            return 60 if (end and now >= end) or (start and now < start) or not own_wait else own_wait(last, now)

        timed = replace(entry, when=entry.when + ", once" * row.one_off + limits, next_after=next_after, wait=wait)
        return replace(timed, last_sent=last_sent, first=first, once=row.one_off, sent=partial(self._sent, row))

    def _sent(self, row: Any, at: float) -> None:
        """For its admin pages, and for a `celery beat` that takes over again."""
        try:
            if row.one_off:
                self._rows.filter(pk=row.pk).update(enabled=False, total_run_count=0, last_run_at=None)
                self._scheduler.Changes.update_changed()
            else:
                self._rows.filter(pk=row.pk).update(last_run_at=_stored(at), total_run_count=F("total_run_count") + 1)
        finally:
            _close_old_connections()


def _close_old_connections() -> None:
    for connection in connections.all():
        if not connection.in_atomic_block:  # as in a request for the dashboard's doctor page
            connection.close_if_unusable_or_obsolete()


def _naive_zone() -> tzinfo | None:
    """Of the times that it stores without USE_TZ. None is Django's own."""
    return None if getattr(settings, "DJANGO_CELERY_BEAT_TZ_AWARE", True) else UTC


def _seconds(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or _naive_zone()).timestamp() if moment else None


def _stored(at: float) -> datetime:
    if settings.USE_TZ:
        return datetime.fromtimestamp(at, UTC)
    return datetime.fromtimestamp(at, _naive_zone()).replace(tzinfo=None)

"""RedBeat's entries. Its own scheduler lists only those that are about to be due."""

import time
from datetime import UTC, datetime
from functools import partial
from typing import Any

from redbeat.schedulers import ensure_conf, get_redis

from watchbill.adapters.celery.schedules.entries import Entries, fault, key_of
from watchbill.core.schedules.entry import MAX_ENTRIES, Listing

_READS_A_SECOND = 1000  # it leaves no mark of a change, so each entry is read each time


class RedBeatEntries:
    reread_every = 2.0

    def __init__(self, scheduler: Any, entries: Entries) -> None:
        self._scheduler, self._entries, self._app = scheduler, entries, entries.app
        self._conf = ensure_conf(self._app)
        self._listing, self._read_at = Listing(), 0.0
        self._definitions: dict[str, str] = {}

    def read(self) -> Listing:
        if time.monotonic() - self._read_at < len(self._definitions) / _READS_A_SECOND:
            return self._listing
        self._read_at = time.monotonic()
        keys = sorted(get_redis(self._app).zrange(self._conf.schedule_key, 0, MAX_ENTRIES))
        definitions = {key: text for key, text in zip(keys, self._fields(keys, "definition"), strict=True) if text}
        if definitions != self._definitions:
            listing = Listing()
            for key, meta in zip(definitions, self._fields(list(definitions), "meta"), strict=True):
                try:
                    self._add(listing, definitions[key], meta)
                except Exception as error:
                    listing.broken[key_of(key.removeprefix(self._conf.key_prefix))] = fault(error)
            self._listing, self._definitions = listing, definitions
        return self._listing

    def has(self, names: list[str]) -> set[str]:
        return {name for name in names if self._conf.key_prefix + name in self._definitions}

    def take_over(self, own: dict[str, Any]) -> None:
        scheduler = self._scheduler(self._app, lazy=True)
        scheduler.install_default_entries = lambda _: scheduler.update_from_dict(own)
        scheduler.setup_schedule()

    def is_sending(self) -> bool:
        return bool(self._conf.lock_key and get_redis(self._app).exists(self._conf.lock_key))

    def _fields(self, keys: list[str], field: str) -> list[Any]:
        with get_redis(self._app).pipeline(transaction=False) as pipe:
            for key in keys:
                pipe.hget(key, field)
            return [None if isinstance(each, Exception) else each for each in pipe.execute(raise_on_error=False)]

    def _add(self, listing: Listing, definition: str, meta: str | None) -> None:
        kind = self._scheduler.Entry
        beat, last = kind(app=self._app, **kind.decode_definition(definition)), kind.decode_meta(meta)["last_run_at"]
        if beat.enabled:
            # One that has no last run is due at once.
            known = {"last_sent": last and last.timestamp(), "first": None if last else 0}
            entry = self._entries.of(beat, origin="stored", sent=partial(self._sent, beat.key), **known)
            listing.entries[entry.key] = entry

    def _sent(self, key: str, at: float) -> None:
        """For a `celery beat` that takes over again."""
        self._scheduler.Entry.from_key(key, app=self._app).next(last_run_at=datetime.fromtimestamp(at, UTC))

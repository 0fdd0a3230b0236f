"""An application's periodic tasks: its beat_schedule, and what its scheduler class keeps."""

import contextlib
import logging
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any, Protocol

import psutil
from celery import signals
from celery.backends.base import DisabledBackend
from celery.beat import ScheduleEntry
from celery.schedules import crontab
from celery.utils.imports import symbol_by_name
from redis import RedisError

from watchbill.adapters.celery.schedules.classes import DJANGO, PLAIN, REDBEAT, canonical
from watchbill.adapters.celery.schedules.entries import Entries, fault, key_of
from watchbill.adapters.celery.schedules.sending import Messages
from watchbill.adapters.loading.importing import where
from watchbill.core.errors import ConfigError
from watchbill.core.project import Project
from watchbill.core.schedules.entry import NEVER, Listing

log = logging.getLogger("watchbill.schedules")

_LIBRARIES = ("celery", "django_celery_beat", "redbeat", "builtins")


class Stored(Protocol):
    """Entries that are kept outside the application."""

    reread_every: float

    def read(self) -> Listing: ...
    def has(self, names: list[str]) -> set[str]:
        """Those of them that it keeps, enabled or not."""

    def take_over(self, own: dict[str, Any]) -> None:
        """Write the application's own entries there."""

    def is_sending(self) -> bool: ...


class AppSource:
    outcome_kept = 0.0  # an event that nobody hears is gone

    def __init__(self, app: Any, project: Project, connection: str, *, sending: bool, whole: bool) -> None:
        self._app, self._project, self._connection, self._whole = app, project, connection, whole
        messages = Messages(app, through_outbox=project.connections[connection].broker is not None)
        self._entries, self._sending = Entries(app, messages if sending else None), sending
        named = project.config.connections[connection].beat_scheduler or app.conf.beat_scheduler
        # `celery beat -S` can name a scheduler that no setting does.
        self._guessing = canonical(named) == PLAIN and not project.config.connections[connection].beat_scheduler
        self._may_be_redbeat = self._guessing and bool(find_spec("redbeat"))
        scheduler = named if isinstance(named, type) else symbol_by_name(self._guess() or canonical(named))
        self._stored = self._open(scheduler)
        self.reread_every = self._stored.reread_every if self._stored else 10 if self._may_be_redbeat else NEVER
        self._own = {**self._cleanup(), **(app.conf.beat_schedule or {})} if sending else app.conf.beat_schedule or {}
        self._listing = self._static = self._read_own()
        self._read: Listing | None = None
        if sending:
            self._refuse_what_cannot_be_sent(scheduler)
            self.reread_every = self._stored.reread_every if self._stored else NEVER

    def read(self) -> Listing:
        if not (self._stored or self._sending) and self._may_be_redbeat and self._redbeat_has_entries():
            self._stored = self._open(symbol_by_name(REDBEAT))
        try:
            stored = self._stored.read() if self._stored else self._read
        except Exception:
            if self._guessing and self._read is None:
                return self._static
            raise
        if self._stored and stored and stored is not self._read:
            kept = {key_of(name) for name in self._stored.has([str(name) for name in self._own])}
            # Its scheduler sends them only once it has stored them, which it does as it starts.
            waiting = {
                key: replace(entry, when=f"{entry.when}, not stored yet", prepare=None)
                for key, entry in self._static.entries.items()
                if key not in kept
            }
            origins = frozenset({"", "stored"})
            self._read, self._listing = stored, Listing(waiting | stored.entries, stored.broken, origins)
        return self._listing

    def take_over(self) -> None:
        if self._stored:
            self._stored.take_over(self._own)

    def has_job(self, name: str) -> bool | None:
        return name in self._app.tasks if self._whole else None

    def other_senders(self) -> list[str]:
        found = ["a RedBeat scheduler, which holds its lock"] if self._stored and self._stored.is_sending() else []
        for process in psutil.process_iter(["cmdline", "cwd"]):
            words, folder = process.info["cmdline"] or [], process.info["cwd"]
            is_beat = {"beat", "--beat", "-B"} & {*words} and any(Path(word).name == "celery" for word in words[:3])
            if is_beat and folder == str(self._project.config.folder):
                found.append(f"`celery beat`, process {process.pid} of this host")
        return found

    def _guess(self) -> str | None:
        apps = getattr(sys.modules.get("django.apps"), "apps", None)
        if self._guessing and apps and apps.ready and apps.is_installed("django_celery_beat"):
            return DJANGO
        if self._may_be_redbeat and any("redbeat_" in str(key).lower() for key in self._app.conf):
            return REDBEAT
        return REDBEAT if self._may_be_redbeat and self._sending and self._redbeat_has_entries() else None

    def _redbeat_has_entries(self) -> bool:
        with contextlib.suppress(RedisError):
            return bool(self._project.redis(self._connection).exists("redbeat::schedule"))
        return False

    def _open(self, scheduler: Any) -> Stored | None:
        packages = {kind.__module__.partition(".")[0] for kind in scheduler.__mro__}
        if "django_celery_beat" in packages:
            from watchbill.adapters.celery.schedules.django_beat import DatabaseEntries

            return DatabaseEntries(scheduler, self._entries)
        if "redbeat" in packages:
            from watchbill.adapters.celery.schedules.redbeat import RedBeatEntries

            return RedBeatEntries(scheduler, self._entries)
        return None

    def _cleanup(self) -> dict[str, Any]:
        """Beat's own entry, for a result backend that does not expire results by itself."""
        backend, name = self._app.backend, "celery.backend_cleanup"
        if not self._app.conf.result_expires or backend.supports_autoexpire or isinstance(backend, DisabledBackend):
            return {}
        return {name: {"task": name, "schedule": crontab("0", "4"), "options": {"expires": 12 * 3600}}}

    def _read_own(self) -> Listing:
        listing = Listing()
        for name, fields in self._own.items():
            try:
                beat = fields if isinstance(fields, ScheduleEntry) else self._beat_entry(name, fields)
                entry = self._entries.of(beat, forgets=True)
                listing.entries[entry.key] = entry
            except Exception as error:
                listing.broken[key_of(name)] = fault(error)
        return listing

    def _beat_entry(self, name: str, fields: dict[str, Any]) -> Any:
        """A scheduler that stores entries takes more keys than beat's own."""
        known = ("task", "schedule", "args", "kwargs", "options", "relative")
        if fields.get("schedule") is None:
            raise ValueError("it has no schedule")
        return ScheduleEntry(name=name, app=self._app, **{key: fields[key] for key in known if key in fields})

    def _refuse_what_cannot_be_sent(self, scheduler: Any) -> None:
        place = f"{where(self._project.config, self._connection)}: scheduler = true"
        if self._guessing and self._stored:
            raise ConfigError(
                f"{place} cannot tell which entries to send. Set beat_scheduler to "
                f'"{canonical(scheduler)}" if `celery beat` used that, and else to "{PLAIN}".'
            )
        if own := _own_methods(scheduler) or _own_methods(scheduler.Entry):
            raise ConfigError(f"{place} would not call {own[0]}. Keep `celery beat`; its entries are still watched.")
        if self._app.conf.task_always_eager:
            raise ConfigError(f"{place} cannot work with task_always_eager, which sends nothing.")
        for name, why in self._static.broken.items():
            raise ConfigError(f'{place} cannot send the entry "{name}" of beat_schedule. {why}')
        for _, receiver in signals.beat_init.receivers:
            receiver = receiver() if hasattr(receiver, "__callback__") else receiver  # a weak reference
            if receiver and getattr(receiver, "__module__", "").partition(".")[0] not in _LIBRARIES:
                log.warning("%s does not send beat_init, so %s is not called", place, getattr(receiver, "__name__", ""))


def _own_methods(kind: Any) -> list[str]:
    own = (each for each in kind.__mro__ if each.__module__.partition(".")[0] not in _LIBRARIES)
    members = ((each, name, value) for each in own for name, value in vars(each).items())
    code = (FunctionType, property, classmethod, staticmethod)
    return [f"{each.__name__}.{name}" for each, name, value in members if isinstance(value, code)]

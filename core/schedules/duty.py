"""A process's part in one connection's periodic jobs. It needs the application, so under `run` it is the sidecar's."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from functools import cached_property

from redis import RedisError

from watchbill.core.config import Config
from watchbill.core.fleet.election import Election, Role
from watchbill.core.process.loop import Loop
from watchbill.core.project import Project
from watchbill.core.schedules.entry import NEVER, Listing, Source
from watchbill.core.schedules.records import Records
from watchbill.core.schedules.sender import Sender
from watchbill.core.schedules.visibility import Visibility
from watchbill.core.schedules.watcher import Watcher

log = logging.getLogger("watchbill.schedules")

TICK = 1.0
IDLE_TICK = 4.0  # while there are no entries
_FOLLOWERS_REREAD = 30


class Part(IntEnum):
    """Which kind of process has a duty. A higher one takes over, as it is likelier to have the latest code."""

    COMMAND = 0  # it looks once
    WATCH = 1
    MASTER = 2  # of `run`, or its child, for a connection that has no supervisor
    POOL = 3

    def sends(self, config: Config, connection: str) -> bool:
        return self >= Part.MASTER and config.connections[connection].scheduler


class Duty:
    def __init__(self, project: Project, connection: str, source: Source, part: Part) -> None:
        self._project, self._connection, self._source = project, connection, source
        self._runs_jobs, self._sends = part is Part.POOL, part.sends(project.config, connection)
        self._abilities = [f"rank {rank}" for rank in range(part + len(Part) * self._sends)]
        sent_by_others = project.config.connections[connection].scheduler and not self._sends
        sends = None if sent_by_others else self._sends
        self._watcher = Watcher(
            project.store, connection, runs_jobs=self._runs_jobs, sends=sends, lasts=part > Part.COMMAND
        )
        self._sender = Sender(project.ledger(connection), self._read)
        self._listing = Listing(origins=frozenset())
        self._problem: str | None = None
        self._read_at = -NEVER
        self._stands = self._leads = self._taken_over = self._has_records = False
        self._leaving: Callable[[], bool] = lambda: False
        self._loop = Loop("Periodic jobs", self._step, after_outage=0.25, after_error=TICK, log_traceback=False)
        self._watch_at = 0.0

    @cached_property
    def _election(self) -> Election:
        """Made on first use, so that each sidecar that a pool forks is a candidate of its own."""
        return Election(self._project.store, f"schedules {self._connection}", self._abilities)

    def start(self, leaving: Callable[[], bool] | None = None) -> "Duty":
        """`leaving` says when to give way to other processes for good."""
        self._leaving = leaving or self._leaving
        self._loop.start()
        return self

    def stop(self) -> None:
        self._loop.stop()
        if self._stands:
            # The role lapses by itself, so a Redis that hangs is not waited for.
            resignation = threading.Thread(target=self._resign, daemon=True)
            resignation.start()
            resignation.join(0.3)

    def _resign(self) -> None:
        with suppress(RedisError):
            self._election.resign()

    def once(self) -> None:
        """Bring the records up to date, unless a lasting process does."""
        try:
            self._watch()
        finally:
            self.stop()

    def is_needless(self) -> bool:
        """Whether there is nothing to watch, and will not be while this code runs."""
        with suppress(RedisError):
            return self._source.reread_every == NEVER and not self._has_work()
        return False

    def _step(self) -> float:
        if self._leaving():
            self.stop()
            return TICK
        if time.monotonic() >= self._watch_at:
            self._watch_at = time.monotonic() + TICK
            try:
                if not self._watch():
                    return IDLE_TICK if self._source.reread_every != NEVER else 3600
            except RedisError as error:
                log.debug("Periodic jobs are not watched for now (%s)", type(error).__name__)
                self._watch_at = time.monotonic() + TICK  # sending needs only the broker
        pause = self._watch_at - time.monotonic()
        if self._sends:
            seen = {key: at for key, record in self._watcher.records.items() if (at := record.others_sent_at)}
            pause = min(pause, self._sender.step(self._listing, seen, leads=self._leads))
        return max(pause, 0)

    def _watch(self) -> bool:
        """False if there is nothing to watch."""
        if not self._has_work():
            return False
        self._stands = True
        led, self._leads = self._leads, self._election.claim() is Role.LEADER
        if self._leads:
            if not led:
                self._taken_over = False  # the last leader may have had other code
                self._read()
            visibility = Visibility(self._project, self._connection, runs_jobs=self._runs_jobs)
            self._watcher.step(self._listing, visibility.first_hand, self._sender.unsent, self._problem)
            self._has_records = bool(self._watcher.records or self._problem)
        return True

    def _has_work(self) -> bool:
        # Only the leader asks a database often.
        pause = max(self._source.reread_every, _FOLLOWERS_REREAD if self._listing.entries and not self._leads else 0)
        if time.monotonic() - self._read_at >= pause or (self._problem and self._leads and pause == NEVER):
            self._read()
        if self._listing.entries or self._listing.broken or self._problem or self._has_records:
            return True
        return Records(self._project.store, self._connection).any()

    def _read(self) -> Listing:
        """If the source fails, the entries are taken to be as they were."""
        self._read_at, before, self._problem = time.monotonic(), self._problem, None
        if self._sends and self._leads and not self._taken_over:
            with self._noting("stored"):
                self._source.take_over()
                self._taken_over = True
        with self._noting("read"):
            listing = self._source.read()
            for name in listing.broken.keys() - self._listing.broken.keys():
                log.warning("The periodic job %s is left out. %s", name, listing.broken[name])
            self._listing = listing
        if self._problem not in (None, before):
            log.warning("%s", self._problem)
        return self._listing

    @contextmanager
    def _noting(self, done: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._problem = f"The periodic jobs of {self._connection} cannot be {done} ({type(error).__name__})."

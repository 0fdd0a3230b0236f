"""One sample of the whole project: every queue's wait, depth and rates, and the supervisors."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from redis import RedisError, ResponseError

from watchbill.core.errors import UnreachableError
from watchbill.core.fleet.controls import Controls, Pause
from watchbill.core.fleet.roster import Fleet
from watchbill.core.metrics.buckets import Buckets
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus, Status
from watchbill.core.waits.connection import ConnectionSampler, Sample
from watchbill.core.waits.rows import supervision_of


class Sampler:
    """Any number may sample one project, from any hosts: they build on each other through the store."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._connections = [ConnectionSampler(project, name) for name in project.connections]
        self._lock = threading.Lock()
        self._buckets: Buckets | None = None
        self._first = True

    def sample(self, *, thorough: bool = False) -> Status:
        """Servers' errors go to `unreachable`. The first sample, and a thorough one, search further for queues."""
        with self._lock:
            status = Status(at=time.time(), environment=self._project.config.environment)
            pauses: list[Pause] = []
            with _store_errors(status):
                store = self._project.store
                self._buckets = self._buckets or Buckets(store, self._project.config)
                status.supervisors, pauses = Fleet(store).supervisors(), Controls(store).pauses()
            for connection in self._connections:
                status.queues += self._sample(connection, status, pauses, thorough or self._first)
            self._first = False
            return status

    def _reachable(self, status: Status) -> Buckets | None:
        return None if "store" in status.unreachable else self._buckets

    def _sample(
        self, connection: ConnectionSampler, status: Status, pauses: list[Pause], thorough: bool
    ) -> list[QueueStatus]:
        recorded = None
        if buckets := self._reachable(status):
            with _store_errors(status):
                recorded = connection.memories.load(buckets)
        supervision = supervision_of(self._project.config, connection.name, status.supervisors, pauses)
        for member in supervision.values():
            member.known = recorded is not None
        try:
            sample = connection.sample(supervision, recorded, self._reachable(status), thorough)
        except RedisError as error:
            endpoint = self._project.ledger(connection.name).address.endpoint
            status.unreachable[connection.name] = f"Cannot read Redis at {endpoint}: {error}"
            return connection.blank_rows(supervision)
        except UnreachableError as error:
            status.unreachable[connection.name] = str(error)
            status.brokers_down.append(connection.name)
            return connection.blank_rows(supervision)
        status.warnings += sample.warnings
        if sample.alarm:
            status.alarms[connection.name] = sample.alarm
        if buckets := self._reachable(status):
            with _store_errors(status):
                _save(connection, buckets, sample, status)
        return sample.rows


@contextmanager
def _store_errors(status: Status) -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        status.unreachable["store"] = f"Cannot read the store: {error}"


def _save(connection: ConnectionSampler, buckets: Buckets, sample: Sample, status: Status) -> None:
    """Save the sample, and give its rows their rates."""
    try:
        connection.memories.save(buckets, sample.changes)
    except ResponseError as error:
        # A Redis that is full or read-only is when the alarm is needed most.
        reason = str(error).partition(" script: ")[0]
        status.warnings.append(f"Samples of {connection.name} cannot be saved, so rates are missing: {reason}")
        status.at = buckets.store.now()
    else:
        status.at = buckets.store.now()
        connection.rates.add(buckets, buckets.window(60, status.at), sample.read)


@lru_cache(maxsize=4)
def _sampler(project: Project) -> Sampler:
    return Sampler(project)


def read_status(project: Project) -> Status:
    """A sample for callers that come now and then: `status`, `check` and the dashboard."""
    return _sampler(project).sample(thorough=True)

"""Noticing that a Redis has lost its data, by a key of ours that should still be there."""

import time
import uuid
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError
from redis import Redis, RedisError

from watchbill.alerts.alert import STORE
from watchbill.alerts.detect.findings import Loss
from watchbill.alerts.incidents.local_store import local_name
from watchbill.alerts.incidents.store import RETENTION
from watchbill.core.process.private_folder import private_folder, replace_file
from watchbill.core.project import Project
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.status import QueueStatus, Status

# A Redis that nobody has watched for this long may have been replaced on purpose.
REMEMBERED_FOR = 2 * 3600
# A failover or `appendfsync everysec` drops the last moment's writes. A snapshot is much further behind.
MISSED_WRITES = 10
NAMED_QUEUES = 5

_WRITE_MARKER = Script(lua(__package__, "loss_marker"))


class _Marker(BaseModel):
    token: str = ""
    number: int = 0
    jobs: int = 0
    queues: list[str] = []


class _Markers(BaseModel):
    at: float = 0
    places: dict[str, _Marker] = {}  # by connection, or STORE


class LossWatch:
    """The markers that it last saw are kept in the store and in a file on this host, so that either can be lost."""

    def __init__(self, project: Project) -> None:
        self.losses: dict[str, Loss] = {}
        self._project, self._key = project, project.store.key("alerts", "visits")
        self._markers = _Markers()
        self._saved_at = 0.0

    def recall(self) -> None:
        """Catch up with the checkers that looked before this one."""
        with suppress(RedisError):
            self._adopt(self._project.store.redis.get(self._key))
        with suppress(OSError):
            self._adopt(self._file().read_bytes())

    def observe(self, status: Status) -> None:
        """Call it after each sample, so that a queue which a loss has emptied is not seen before the loss is."""
        before, now = self._markers.places, dict[str, _Marker]()
        for place, redis in self._servers().items():
            last = now[place] = before.get(place, _Marker())
            if place in status.unreachable:
                continue
            try:
                sizes = self._jobs_in_redis(place, [row for row in status.queues if row.connection == place])
                marker = now[place] = self._write_marker(redis, place, last)
            except RedisError:
                continue  # Its user may not write, or it has just gone away, which the next sample will show.
            marker.jobs = sum(sizes.values())
            marker.queues = [name[:200] for name in sorted(sizes, key=lambda name: -sizes[name])[:NAMED_QUEUES]]
            if last.token not in ("", marker.token):
                self.losses[place] = Loss(token=marker.token, at=status.at, jobs=last.jobs, queues=last.queues)
        self._markers = _Markers(at=time.time(), places=now)
        if _summary(now) != _summary(before) or time.monotonic() - self._saved_at > 5:
            self._save()

    def _jobs_in_redis(self, place: str, rows: list[QueueStatus]) -> dict[str, int]:
        sizes = {row.queue: size for row in rows if (size := sum(filter(None, [row.depth, row.held, row.running])))}
        if sizes and self._project.connections[place].broker:  # it keeps the backlog, and running jobs go on
            summaries = self._project.ledger(place).summaries(list(sizes))
            return {queue: size for queue, each in summaries.items() if (size := each.listed + each.held)}
        return sizes

    def _servers(self) -> dict[str, Redis]:
        project = self._project
        if not project.has_store:  # the one on this host holds no job, and a new container starts it afresh
            return {}
        return {STORE: project.store.redis, **{name: project.redis(name) for name in project.connections}}

    def _write_marker(self, redis: Redis, place: str, last: _Marker) -> _Marker:
        key, lowest = self._project.store.key("witness", place), last.number - MISSED_WRITES
        token, number = _WRITE_MARKER(redis, key, uuid.uuid4().hex, last.token, lowest, RETENTION)
        return _Marker(token=token.decode(), number=number)

    def _adopt(self, text: bytes | None) -> None:
        with suppress(ValidationError):
            found = _Markers.model_validate_json(text or "{}")
            if found.at > max(self._markers.at, time.time() - REMEMBERED_FOR):
                self._markers = found

    def _save(self) -> None:
        text, self._saved_at = self._markers.model_dump_json(), time.monotonic()
        with suppress(OSError):
            replace_file(self._file(), text.encode())
        with suppress(RedisError):
            self._project.store.redis.set(self._key, text, ex=REMEMBERED_FOR)

    def _file(self) -> Path:
        return private_folder("alerts") / f"{local_name(self._project, self._project.config.path)}.visits"


def _summary(markers: dict[str, _Marker]) -> list[tuple[str, bool]]:
    return [(marker.token, bool(marker.jobs)) for marker in markers.values()]

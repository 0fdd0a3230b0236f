"""Putting a worker's events together into attempts. Only the first names the job, and only the last its outcome."""

import math
import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from watchbill.adapters.celery.messages import due_time
from watchbill.core.job import UNKNOWN_JOB, JobInfo, Outcome, call_of, clean_name

MAX_REMEMBERED = 20_000  # jobs that workers have received and not ended
SILENT = 120  # seconds without a heartbeat, from a worker that sends them
_IDLE = 3  # seconds for which heartbeats must say that nothing runs; they can overtake a job's own events
_LONGEST_TEXT = 4096
_ENDS: dict[str, Outcome] = {
    "task-succeeded": "done",
    "task-failed": "failed",
    "task-retried": "retried",
    "task-revoked": "dropped",
    "task-rejected": "failed",
}
_REASONS = {"WorkerLostError": "crashed", "TimeLimitExceeded": "timeout", "SoftTimeLimitExceeded": "timeout"}

Event = Mapping[str, Any]


@dataclass(slots=True)
class Attempt:
    info: JobInfo
    worker: str
    payload: dict[str, str]
    queue: str | None = None
    started_at: float | None = None
    idle_at: float | None = None
    given_up: bool = False
    followed: bool = True  # no event about it can have been lost
    recorded: bool = False  # by its worker, so that only its start is news


class End(NamedTuple):
    attempt: Attempt
    outcome: Outcome
    at: float | None = None
    runtime_s: float | None = None
    reason: str = ""
    error: str = ""


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def _remember(table: OrderedDict[Any, Any], key: object, value: object) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > MAX_REMEMBERED:
        table.popitem(last=False)


class Attempts:
    def __init__(self) -> None:
        # By worker and id. A retry can arrive before the end of the attempt that sent it, so there may be several.
        self._open = OrderedDict[tuple[str, str], list[Attempt]]()
        self._ended = OrderedDict[tuple[str, str], None]()
        self._sent = OrderedDict[str, tuple[str, float | None]]()
        self._running = OrderedDict[int, Attempt]()
        self._beats: dict[str, float] = {}

    def running(self) -> list[Attempt]:
        return list(self._running.values())

    def hear(self, event: Event, now: float, recorded: bool = False) -> Iterator[End]:
        """Raises for what is not an event."""
        kind, worker = event["type"], clean_name(event["hostname"])
        if kind.startswith("worker-"):
            yield from self._of_worker(kind, worker, event.get("active"), now)
            return
        key, at = (worker, clean_name(event["uuid"])), _number(event.get("timestamp"))
        if kind == "task-sent" and event.get("queue"):
            _remember(self._sent, key[1], (clean_name(event["queue"]), at))
        elif kind == "task-received":
            self._received(key, event)
        elif kind == "task-started":
            if attempt := next((each for each in self._open.get(key, ()) if not each.started_at), None):
                attempt.started_at, attempt.recorded = at, recorded
                _remember(self._running, id(attempt), attempt)
        elif kind in _ENDS and (attempt := self._take(key)):
            yield _end(attempt, kind, event, at)

    def interrupted(self) -> None:
        """Events may be lost."""
        for each in self._running.values():
            each.followed = False

    def keep_running(self, worker: str, ids: set[str]) -> None:
        """Of the jobs that it records itself, the worker has only these."""
        for each in self.running():
            if each.recorded and each.worker == worker and each.info.id not in ids:
                del self._running[id(each)]

    def of_silent_workers(self, now: float) -> list[End]:
        silent = [worker for worker, at in self._beats.items() if now - at > SILENT]
        return [end for worker in silent for end in self._of_worker("worker-offline", worker, 0, now)]

    def _received(self, key: tuple[str, str], event: Event) -> None:
        payload = {
            name: text[:_LONGEST_TEXT] for name in ("args", "kwargs") if isinstance(text := event.get(name), str)
        }
        due, retries = due_time(event.get("eta")), int(_number(event.get("retries")) or 0)
        call, parent = call_of(event.get("args"), event.get("kwargs")), clean_name(event.get("parent_id") or "")
        info = JobInfo(key[1], clean_name(event["name"]), due=due, retries=retries, call=call, parent=parent)
        earlier = [each for each in self._open.get(key, ()) if not each.given_up and each.info.retries < retries]
        _remember(self._open, key, [*earlier[-3:], Attempt(info, key[0], payload)])

    def _take(self, key: tuple[str, str]) -> Attempt | None:
        """None for the second event about one end, such as a rejection and then a failure."""
        attempts = self._open.get(key) or (
            [] if key in self._ended else [Attempt(JobInfo(key[1], UNKNOWN_JOB), key[0], {})]
        )
        if not attempts:
            return None
        attempt = attempts.pop(0)
        if not attempts:
            self._open.pop(key, None)
        _remember(self._ended, key, None)
        self._running.pop(id(attempt), None)
        return self.with_sending(attempt)

    def with_sending(self, attempt: Attempt) -> Attempt:
        """A producer's event can come after the worker's first."""
        if sent := self._sent.get(attempt.info.id):
            attempt.queue = sent[0]
            if sent[1] and sent[1] <= (attempt.started_at or 0):  # else it is the next attempt's
                attempt.info = attempt.info._replace(enqueued_at=sent[1])
        return attempt

    def _of_worker(self, kind: str, worker: str, active: object, now: float) -> Iterator[End]:
        """Celery sends no event for a job that raises Ignore, that ends during a shutdown, or whose host dies."""
        self._beats[worker] = now
        if kind == "worker-offline":
            del self._beats[worker]
        for attempt in [each for each in self._running.values() if each.worker == worker]:
            attempt.followed &= kind == "worker-heartbeat"
            attempt.idle_at = attempt.idle_at or now if active == 0 else None
            if kind == "worker-offline" or now - (attempt.idle_at or now) >= _IDLE:
                attempt.given_up = True
                del self._running[id(attempt)]
                if not attempt.recorded:
                    # If its worker has been here all along, it raised Ignore, which our workers count as done too.
                    yield End(self.with_sending(attempt), "done" if attempt.followed else "dropped", reason="unseen")


def _end(attempt: Attempt, kind: str, event: Event, at: float | None) -> End:
    outcome, error = _ENDS[kind], str(event.get("exception") or "")[:_LONGEST_TEXT]
    if kind == "task-rejected":
        outcome, error = ("retried" if event.get("requeue") else "failed"), "Its worker rejected it."
    runtime = _number(event.get("runtime"))
    if runtime is None and at and attempt.started_at:
        runtime = max(0, at - attempt.started_at)
    reason = _REASONS.get(re.split(r"\W", error, maxsplit=1)[0], "")
    return End(attempt, outcome, at, None if reason == "crashed" else runtime, reason, "" if error == "None" else error)

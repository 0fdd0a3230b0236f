"""Each entry's state, without the application. The checker, the command and the dashboard all show this."""

import time
from functools import cache, cached_property
from typing import NamedTuple

from pydantic import BaseModel

from watchbill.adapters import registry
from watchbill.core.figures import seconds, stamp
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Holds
from watchbill.core.ledger.ledger import RunningJob
from watchbill.core.project import Project
from watchbill.core.schedules.record import Pending, Reason, Record, State, Verdict, judge, table_key
from watchbill.core.schedules.records import Records
from watchbill.core.schedules.watcher import GAP
from watchbill.core.status import Status
from watchbill.core.waits.reader import Reader, open_reader

MAX_READ = 1000  # waiting jobs of one queue
SEARCH_BUDGET = 2  # seconds
NO_ENTRY = "Its table has neither cron nor every, and no entry has been seen to send its job."
UNSEEN = "Its workers do not report their runs. `watchbill doctor` says what would fix that."


class ScheduleStatus(BaseModel):
    name: str
    job: str
    connection: str
    state: State
    schedule: str
    last_success_at: float | None
    last_duration_s: float | None
    next_due_at: float | None
    grace_s: float
    sent_by_watchbill: bool
    late: Reason | None = None
    late_since: float | None = None  # the due time that went unanswered
    detail: str | None = None  # in words: why it is not ok
    # It became late while nobody watched, and a watcher that is starting may yet find a reason.
    unconfirmed: bool = False


class Report(NamedTuple):
    entries: list[ScheduleStatus]
    problems: list[str]  # why entries may be missing


def report(project: Project, status: Status, *, only_late: bool = False) -> Report:
    """`only_late` does not look for the jobs of other entries, which then never read as running."""
    found: dict[object, tuple[tuple[object, ...], ScheduleStatus]] = {}
    problems, tables = list[str](), set[str | None]()
    for connection in project.connections:
        stored = Records(project.store, connection)
        summary = stored.summary()
        if summary.seen_at is None:
            continue
        problems += filter(None, [summary.problem])
        search = _Search(project, connection, status)
        # A run that ended since the watcher's last step has not been counted yet.
        at = summary.seen_at if status.at - summary.seen_at <= GAP else status.at
        for record in stored.all().values():
            tables.add(record.table)
            row = _judged(connection, record, at, search, only_late)
            if connection in status.unreachable:
                row.state, row.late, row.detail = "unknown", None, "Its broker cannot be reached."
            row.unconfirmed = bool(row.late) and not record.is_late(summary.seen_at)
            # A table that names no connection is watched on each, and belongs where its job runs.
            same = record.key if record.key == table_key(record.table) else (connection, record.key)
            ran_at = max((end.at for end in (record.success, record.setback) if end), default=0)
            rank = ran_at, not record.guessed, not record.visible
            if same not in found or rank > found[same][0]:
                found[same] = rank, row
    rows = [row for _, row in found.values()]
    rows += [_without_an_entry(project, name) for name in project.config.schedules if name not in tables]
    return Report(sorted(rows, key=lambda row: (row.name, row.connection)), problems)


def _judged(connection: str, record: Record, now: float, search: "_Search", only_late: bool) -> ScheduleStatus:
    late = record.is_late(now)
    pending = search.pending(record, late) if late or not only_late else None
    row = _row(connection, record, judge(record, now, pending), pending, now)
    if row.late == "never_sent" and search.may_run_unseen(record):
        if record.ran_supervised or not (record.success or record.setback):  # nothing says that they report
            row.state, row.late, row.late_since, row.detail = "unknown", None, None, UNSEEN
        else:
            row.detail = f"{row.detail} Or it is still running: its workers do not send events."
    return row


def _without_an_entry(project: Project, name: str) -> ScheduleStatus:
    table = project.config.schedules[name]
    connection = table.connection or next(iter(project.connections))
    row = _row(connection, Record(key=name, name=name, job=table.job, since=0), Verdict("unknown"), None, 0)
    row.detail = "No `watchbill run` or `watchbill watch` has read it yet." if table.cron or table.every else NO_ENTRY
    return row


def _row(connection: str, record: Record, verdict: Verdict, pending: Pending | None, now: float) -> ScheduleStatus:
    detail = _late(record, verdict.late, pending, now) if verdict.late else _not_late(record, verdict.state)
    return ScheduleStatus(
        name=record.name,
        job=record.job,
        connection=connection,
        state=verdict.state,
        schedule=record.when,
        last_success_at=record.success.at if record.success else None,
        last_duration_s=record.success.runtime_s if record.success else None,
        next_due_at=record.next_due_at,
        grace_s=record.grace,
        sent_by_watchbill=record.sent_by_us,
        late=verdict.late,
        late_since=record.due if verdict.late else None,
        detail=" ".join(filter(None, [detail, record.problem])) or None,
    )


def _late(record: Record, reason: Reason, pending: Pending | None, now: float) -> str:
    age = f" after {seconds(max(0, now - pending.since))}" if pending and pending.since else ""
    id = record.setback.id if record.setback else ""
    what = {
        "never_sent": "was never sent",
        "waiting": f"is still waiting{age}",
        "backlog": "has not started, and may be still waiting: its queue has jobs that could not be looked through",
        "running": f"is still running{age}",
        "failed": f"failed (job {id})",
        "dropped": f"was sent, but expired or was revoked (job {id})",
    }[reason]
    last = f"Its last success was {seconds(max(0, now - record.success.at))} ago." if record.success else ""
    return f"The run of {record.job} that was due at {stamp(record.due or now)} {what}. {last}".strip()


def _not_late(record: Record, state: State) -> str | None:
    if state == "failing" and record.setback:
        return f"Its last attempt failed (job {record.setback.id})."
    if state != "unknown" or record.problem:
        return None
    if not record.visible:
        return UNSEEN
    if record.due is None:
        return "Its schedule does not say when it is next due."
    return "No run has been seen since it was added or changed, or since Watchbill was last down."


class _Search:
    """Looks for a run that has not ended, reading each queue once."""

    def __init__(self, project: Project, connection: str, status: Status) -> None:
        self._project, self._connection = project, connection
        reachable = connection not in status.unreachable
        self._queues = [row for row in status.queues if row.connection == connection and reachable]
        self._ledger, self._give_up_at = project.ledger(connection), time.monotonic() + SEARCH_BUDGET
        self._listing = registry.module(project.connections[connection].adapter, "listing")
        self._running, self._waiting = cache(self._read_running), cache(self._read_waiting)
        live = (state for state in status.supervisors if state.connection == connection and not state.silent)
        self._served = {queue for state in live for queue in state.queues}

    def pending(self, record: Record, late: bool) -> Pending | None:
        def is_its(info: JobInfo) -> bool:
            differs = record.call_seen and None not in (record.call, info.call) and record.call != info.call
            return info.name == record.job and not differs

        if starts := [at for at, info in self._running(record.job) if is_its(info)]:
            return Pending("running", min(starts))
        if not late:
            return None
        # Messages that are still with a broker outside Redis cannot be read.
        usual, unread, outside = record.usual_queue, False, self._project.connections[self._connection].broker
        for row in sorted(self._queues, key=lambda row: row.queue != usual):
            if row.depth == 0 and not row.held:
                continue
            jobs = self._waiting(row.queue) if time.monotonic() < self._give_up_at else None
            if info := next(filter(is_its, jobs or ()), None):
                return Pending("waiting", info.enqueued_at)
            unread |= usual in (None, row.queue) and (
                jobs is None or (row.depth or 0) > (len(jobs) if outside else MAX_READ)
            )
        return Pending("backlog") if unread else None

    def _read_waiting(self, queue: str) -> list[JobInfo]:
        listed = [self._ledger.messages.describe(*each) for each in self._reader.waiting(queue, 0, MAX_READ)]
        return listed + [JobInfo(job.id, job.job, job.since) for job in Holds(self._ledger).page(queue, 0, MAX_READ)]

    def _read_running(self, job: str) -> list[tuple[float, JobInfo]]:
        claims = ((each.since, self._ledger.claimed(each.token)) for each in self._claims if each.job == job)
        return [*((at, info._replace(name=job)) for at, info in claims if info), *(self._on_stock_workers or ())]

    @cached_property
    def _claims(self) -> list[RunningJob]:
        busy = (row.queue for row in self._queues if row.running)
        return [each for queue in busy for each in self._ledger.running(queue, 0, MAX_READ)]

    @cached_property
    def _on_stock_workers(self) -> list[tuple[float, JobInfo]] | None:
        busy = [row.queue for row in self._queues if row.running]
        return self._listing.running_jobs(self._project, self._connection, busy, MAX_READ)

    @cached_property
    def _reader(self) -> Reader:
        return open_reader(self._project.connections[self._connection], self._ledger.redis, self._ledger.namespace)

    def may_run_unseen(self, record: Record) -> bool:
        """Whether workers that do not say what they run may have taken it."""
        if self._on_stock_workers is not None:
            return False
        shared = any(row.other_workers for row in self._queues if record.usual_queue in (None, row.queue))
        return shared or (record.usual_queue not in self._served and self._reader.has_unseen_workers())

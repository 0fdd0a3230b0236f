"""What is known about an entry's runs, and what follows from it. No I/O and no clock."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import BaseModel

from watchbill.core.schedules.ends import End, is_marked
from watchbill.core.schedules.entry import Entry

State = Literal["ok", "running", "missed", "failing", "unknown"]
Reason = Literal["never_sent", "waiting", "backlog", "running", "failed", "dropped"]

SHORTEST_GRACE = 30  # of the defaults: a deploy stops a scheduler for about this long
RESTART = 60  # for a backlog to clear after our own downtime
_MAX_STEPS = 100


class Record(BaseModel):
    key: str
    name: str
    job: str
    when: str = ""
    call: int | None = None
    queue: str | None = None
    origin: str = ""
    table: str | None = None
    guessed: bool = False
    interval: bool = False
    forgets: bool = False
    outcome_kept: float = 0
    set_grace: float | None = None
    sent_by_us: bool = False
    problem: str | None = None  # why the entry cannot be read or sent

    since: float  # when it was first seen as it is now
    expected: bool = False  # whether a run that does not come is an incident
    visible: bool = True  # whether a run would be seen
    due: float | None = None  # the earliest due time that no success has answered
    period: float = 0  # from that to the next
    counts_from: float | None = None  # what `due` follows
    next_due_at: float | None = None
    not_before: float = 0  # the earliest deadline, after a start or a downtime of ours
    answered: bool = False  # the last due time that we know of had a success
    success: End | None = None
    setback: End | None = None  # the latest attempt that did not succeed, if none has since
    runtimes: list[float] = []
    call_seen: bool = False
    ran_supervised: bool = False  # `watchbill run` was up for its latest run
    others_sent_at: float | None = None  # the latest run from before we sent it ourselves
    strays: list[float] = []

    @property
    def usual_queue(self) -> str | None:
        return self.queue or next((end.queue for end in (self.success, self.setback) if end), None)

    @property
    def slack(self) -> float:
        """A run that starts this much before a due time answers it, since the scheduler's clock may be ahead."""
        return min(self.period / 10, 60)

    @property
    def grace(self) -> float:
        if self.set_grace is not None:
            return self.set_grace
        usual = min(max(SHORTEST_GRACE, min(10 * self.period, 120), self.period / 10), 3600)
        restarted = self.period if self.interval and self.forgets and not self.sent_by_us else 0
        return usual + restarted + 2 * max(self.runtimes, default=0)

    @property
    def deadline(self) -> float | None:
        """None while nothing can be said."""
        if self.due is None or not (self.expected and self.visible):
            return None
        return max(max(self.due, self.success.at if self.success else 0) + self.grace, self.not_before)

    def is_late(self, now: float) -> bool:
        return self.deadline is not None and now > self.deadline


class Pending(NamedTuple):
    """A run that has not ended."""

    state: Literal["waiting", "backlog", "running"]  # backlog: its queue cannot be looked through
    since: float | None = None


class Verdict(NamedTuple):
    state: State
    late: Reason | None = None


def define(record: Record | None, entry: Entry, now: float, *, sent_by_us: bool) -> Record:
    """A new or changed entry owes nothing from before. The application's own owes nothing until it has run."""
    same = ("key", "name", "job", "when", "call", "queue", "origin", "table", "guessed", "interval", "forgets")
    fields = {name: getattr(entry, name) for name in (*same, "outcome_kept")}
    fields |= {"set_grace": entry.grace, "sent_by_us": sent_by_us, "problem": None}
    if record is None or (record.job, record.when, record.call) != (entry.job, entry.when, entry.call):
        kept = {"success", "runtimes", "others_sent_at"} if record and record.job == entry.job else ()
        record = Record(**fields, since=now, counts_from=now, **{name: getattr(record, name) for name in kept})
    elif record.sent_by_us != sent_by_us:
        fields |= {"since": now, "strays": []}
    record = record.model_copy(update=fields)
    if (entry.table or sent_by_us) and not record.expected:
        record.expected, record.due, record.counts_from = True, None, now
        if entry.key != table_key(entry.table):  # its scheduler may be starting, as we are
            record.not_before = now + SHORTEST_GRACE * (not sent_by_us)
    return record


def table_key(table: str | None) -> str:
    return f"schedules.{table}"


def look_ahead(record: Record, entry: Entry, now: float) -> None:
    """Fill in the due times that are missing or have passed."""
    if record.due is None and record.counts_from is not None:
        _owe(record, entry, entry.next_after(record.counts_from))
    if record.due is not None and record.due > now:
        record.next_due_at = record.due
    elif record.next_due_at is None or record.next_due_at <= now:
        if record.interval and record.due is not None and record.period:
            record.next_due_at = now + record.period - (now - record.due) % record.period
        else:
            record.next_due_at = entry.next_after(now)


def whose(end: End, of_its_job: Iterable[tuple[Record, Entry | None]]) -> list[tuple[Record, Entry | None]]:
    """The entries that a run counts for."""
    pairs = list(of_its_job)
    exact = [pair for pair in pairs if pair[0].call is not None and pair[0].call == end.call]
    loose = [(record, entry) for record, entry in pairs if entry and entry.call_may_differ and not record.call_seen]
    found = exact or loose
    found = [pair for pair in found if pair[0].queue == end.queue] or (
        [pair for pair in found if pair[0].queue is None] or found
    )
    return found + [pair for pair in pairs if pair[0].call is None]


def count(record: Record, entry: Entry | None, end: End) -> None:
    """Take a run into account. `entry` is None if its scheduler is down."""
    latest = max((each.at for each in (record.success, record.setback) if each), default=0)
    if end.at <= (record.success.at if record.success else 0):
        return
    record.call_seen |= end.call == record.call
    if not record.sent_by_us:
        record.others_sent_at = end.started_at
    elif entry and entry.marks_ids and not is_marked(end.id) and end.started_at > record.since:
        record.strays = [*record.strays[-2:], end.started_at]
    first = not record.expected and (record.success is None or end.started_at >= record.since - record.slack)
    record.expected |= first
    if end.outcome == "done":
        record.success, record.setback = end, record.setback if latest > end.at else None
        record.runtimes = [*record.runtimes[-9:], end.runtime_s or 0]
        _answer(record, entry, end.started_at, first)
        record.not_before, record.answered = 0, True
    elif end.at > latest:
        record.setback = end
        if first:
            record.due = end.started_at


def resume(record: Record, entry: Entry | None, paused_at: float, now: float, *, allowance: float, heard: bool) -> None:
    """After a time in which nobody watched. What was late before it stays late.

    `allowance`: the seconds that whatever was down with us needs. `heard`: the workers record their runs themselves.
    """
    if record.is_late(paused_at):
        return
    if allowance:
        record.not_before = now + min(record.grace, allowance + 2 * max(record.runtimes, default=0))
    if not heard and now - paused_at > record.outcome_kept and record.due is not None and record.due <= now:
        forget_due(record, entry, now)


def forget_due(record: Record, entry: Entry | None, now: float) -> None:
    """Runs up to now may have come and gone unseen."""
    record.counts_from, record.setback, record.answered = now, None, False
    _owe(record, entry, _next_after(record, entry, now))


def judge(record: Record, now: float, pending: Pending | None) -> Verdict:
    running = bool(pending and pending.state == "running")
    failed = bool(record.setback and record.setback.outcome != "dropped")
    if record.is_late(now) and record.due is not None:
        # How long its first run takes is not known.
        if running and not record.runtimes and record.set_grace is None and now < record.due + record.period:
            return Verdict("running")
        reason = _why_late(record, now, pending)
        return Verdict("failing" if reason == "failed" else "missed", reason)
    if running or failed:
        return Verdict("running" if running else "failing")
    known = record.visible and record.expected and not record.problem
    return Verdict("ok" if record.answered and known and record.due is not None else "unknown")


def _why_late(record: Record, now: float, pending: Pending | None) -> Reason:
    setback = record.setback if record.setback and record.setback.at >= (record.due or 0) - record.slack else None
    # A job that fails time after time is often on its way again.
    stuck = pending and pending.state == "running" and now - (pending.since or now) > record.grace
    if setback and setback.outcome != "dropped" and not stuck:
        return "failed"
    return pending.state if pending else "dropped" if setback else "never_sent"


def _answer(record: Record, entry: Entry | None, started_at: float, first: bool) -> None:
    if record.interval or first or record.due is None:
        record.counts_from = started_at + (0 if record.interval else record.slack)
        _owe(record, entry, _next_after(record, entry, record.counts_from))
        return
    # From one due time to the next, as the scheduler goes: in an hour that the clocks repeat, a late start misleads.
    due, until = record.due, started_at + record.slack
    if due > until:
        return
    following: float | None = due
    for step in range(_MAX_STEPS):
        if following is None or following > until:
            break
        record.counts_from = following if step < _MAX_STEPS - 1 else until
        following = _next_after(record, entry, record.counts_from)
    _owe(record, entry, following)


def _next_after(record: Record, entry: Entry | None, last: float) -> float | None:
    """A scheduler that has stopped takes its entries with it, and its last job may end after that."""
    if entry:
        return entry.next_after(last)
    if record.interval and record.period:
        return last + record.period
    return record.next_due_at if (record.next_due_at or 0) > last else None


def _owe(record: Record, entry: Entry | None, due: float | None) -> None:
    record.due = due
    if entry and due is not None:
        following = entry.next_after(due)
        record.period = following - due if following else max(record.period, due - (record.counts_from or due))

"""A queue's row in the status, from the framework's keys, the ledger and the fleet."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from watchbill.core.config import Config
from watchbill.core.fleet.controls import Pause
from watchbill.core.fleet.roster import SupervisorState
from watchbill.core.ledger import Summary
from watchbill.core.metrics import cells
from watchbill.core.metrics.cells import Cell
from watchbill.core.status import QueueStatus
from watchbill.core.waits.marks import LONGEST_WAIT, Since
from watchbill.core.waits.reader import QueueMemory, Reading

_GATED = ("downstream", "overlap", "idempotency", "retry_budget", "fast_lane", "turn")  # they count in the wait


@dataclass(slots=True)
class Supervision:
    """Who is meant to serve one queue, and who does."""

    known: bool = True  # False while the store cannot be read
    supervisors: set[str] = field(default_factory=set)
    live: bool = False  # one of the supervisors is running
    silent: bool = False  # one has stopped reporting, and may still be running
    processes: int = 0
    paused: bool = False


def supervision_of(
    config: Config, connection: str, supervisors: list[SupervisorState], pauses: list[Pause]
) -> dict[str, Supervision]:
    found: dict[str, Supervision] = {}
    for name, settings in config.supervisors.items():
        for queue in settings.queues if config.connection_of(name) == connection else ():
            found.setdefault(queue, Supervision()).supervisors.add(name)
    for state in supervisors:
        for queue, share in state.queues.items() if state.connection == connection else ():
            if not state.silent:
                supervision = found.setdefault(queue, Supervision())
                supervision.supervisors.add(state.name)
                supervision.live, supervision.processes = True, supervision.processes + share.processes
            elif queue in found:
                found[queue].silent = True
    for queue, supervision in found.items():
        supervision.paused = all(
            any(pause.covers(name, connection, queue) for pause in pauses) for name in supervision.supervisors
        )
    return found


def _age(now: float, *moments: float | None) -> float | None:
    known = [moment for moment in moments if moment is not None and moment > now - LONGEST_WAIT]
    return round(max(0, now - min(known)), 3) if known else None


def _processes(supervision: Supervision, reading: Reading) -> int | None:
    if not supervision.known or (supervision.silent and not supervision.live and not reading.stock_processes):
        return None
    if reading.stock_processes is not None:
        return supervision.processes + reading.stock_processes
    if supervision.processes or (supervision.live and not reading.stock_seen):
        return supervision.processes
    return None


def _oldest(summary: Summary, reading: Reading, memory: QueueMemory) -> Since | None:
    if summary.oldest_s is not None:
        reading.waits_since(Since(reading.now - summary.oldest_s, exact=not summary.oldest_undated))
    elif any(reason in summary.held_by for reason in _GATED):
        reading.undated = True  # they were held by a clock that has since been put back
    if reading.undated:
        reading.waits_since(Since(memory.counters.setdefault("undated_at", reading.now), exact=False))
    else:
        memory.counters.pop("undated_at", None)
    memory.oldest = reading.oldest.at if reading.oldest else None
    return reading.oldest


def queue_row(
    row: QueueStatus,
    summary: Summary,
    reading: Reading,
    supervision: Supervision,
    memory: QueueMemory,
    now: float,
    retimed: Callable[[float], float],
) -> None:
    """Fill in what the broker shows. `retimed` allows for steps of the clock."""

    def age(*moments: float | None) -> float | None:
        return _age(now, *(retimed(moment) for moment in moments if moment is not None))

    due, claim = (None if s is None else reading.now - s for s in (summary.oldest_due_s, summary.longest_running_s))
    oldest = _oldest(summary, reading, memory)
    wait = age(oldest and oldest.at) or 0.0
    # What has been read is a lower bound, and that is worth having only if it is late already.
    if not reading.unread or 0 < row.threshold_s < wait:
        row.depth, row.wait_s = reading.depth + summary.ready, wait
        row.wait_exact = not (reading.unread or reading.partial) and (oldest is None or oldest.exact)
    if row.threshold_s and wait <= row.threshold_s < (reading.at_most or 0):
        row.wait_s = None
    row.missing = summary.missing
    row.held = summary.held + reading.held_by.total()
    if reading.holds_unseen and not (row.held or summary.served):
        row.held = None
    if row.held or summary.held_by:
        row.held_by = dict(reading.held_by + Counter(summary.held_by))
    # A supervisor claims due holds where they are: they only wait their turn.
    row.overdue_s = age(reading.overdue_since, None if summary.served else due)
    row.processes = _processes(supervision, reading)
    if reading.running is not None or summary.running or row.processes is not None:
        together = sum if reading.consumers is not None else max  # stock workers on RabbitMQ report only their own
        row.running = together((summary.running, reading.running or 0))
    row.prefetched, row.busy_elsewhere = reading.prefetched, reading.busy_elsewhere
    row.consumers = reading.consumers
    row.longest_running_s = age(claim, reading.running_since)
    row.other_workers = bool(reading.stock_processes or reading.stock_seen) and not reading.suspended
    row.paused = supervision.paused or reading.suspended


def gauges(row: QueueStatus, seconds: float) -> Cell:
    cell: Cell = {} if row.wait_s is None else {cells.OLDEST: row.wait_s}
    for name, value in ((cells.DEPTH, row.depth), (cells.PROCESSES, row.processes), (cells.RUNNING, row.running)):
        if value is not None:
            cell[name], cell[f"{name}/"] = value * seconds, seconds
    return cell

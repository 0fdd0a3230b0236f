"""A queue's row in the status, from the framework's keys, the ledger and the fleet."""

from collections import Counter
from dataclasses import dataclass, field

from watchbill.core.config import Config
from watchbill.core.controls import Pause
from watchbill.core.fleet import SupervisorState
from watchbill.core.ledger import Summary
from watchbill.core.metrics import cells
from watchbill.core.metrics.cells import Cell
from watchbill.core.status import QueueStatus
from watchbill.core.waits.marks import Since
from watchbill.core.waits.reader import Reading


@dataclass(slots=True)
class Staff:
    """Who is meant to serve one queue, and who does."""

    known: bool = True  # False while the store cannot be read
    supervisors: set[str] = field(default_factory=set)
    live: bool = False  # one of the supervisors is running
    processes: int = 0
    paused: bool = False


def staffing(
    config: Config, connection: str, supervisors: list[SupervisorState], pauses: list[Pause]
) -> dict[str, Staff]:
    found: dict[str, Staff] = {}
    for name, settings in config.supervisors.items():
        for queue in settings.queues if config.connection_of(name) == connection else ():
            found.setdefault(queue, Staff()).supervisors.add(name)
    for state in supervisors:
        if state.connection == connection and not state.silent:
            for queue, share in state.queues.items():
                staff = found.setdefault(queue, Staff())
                staff.supervisors.add(state.name)
                staff.live, staff.processes = True, staff.processes + share.processes
    for queue, staff in found.items():
        staff.paused = all(any(pause.covers(name, connection, queue) for pause in pauses) for name in staff.supervisors)
    return found


def _age(now: float, *moments: float | None) -> float | None:
    known = [moment for moment in moments if moment is not None]
    return round(max(0, now - min(known)), 3) if known else None


def _processes(staff: Staff, reading: Reading) -> int | None:
    if not staff.known:
        return None
    if reading.stock_processes is not None:
        return staff.processes + reading.stock_processes
    if staff.processes or (staff.live and not reading.stock_seen):
        return staff.processes
    return None


def queue_row(row: QueueStatus, summary: Summary, reading: Reading, staff: Staff, began: float, now: float) -> None:
    """Fill in what the broker shows. The ledger's ages were read at `began`."""
    hold, due, claim = (
        None if age is None else began - age
        for age in (summary.oldest_s, summary.oldest_due_s, summary.longest_running_s)
    )
    reading.waits_since(None if hold is None else Since(hold, exact=True))
    row.depth = reading.depth + summary.due + summary.lane
    row.wait_s = _age(now, reading.oldest.at) if reading.oldest else 0.0
    row.wait_exact = reading.oldest is None or reading.oldest.exact
    row.held = summary.held + reading.held_by.total()
    if row.held or summary.held_by:
        row.held_by = dict(reading.held_by + Counter(summary.held_by))
    # A supervisor claims due holds where they are: they only wait their turn.
    row.overdue_s = _age(now, reading.overdue_since, None if summary.served else due)
    row.processes = _processes(staff, reading)
    if reading.running is not None or summary.running or row.processes is not None:
        row.running = max(summary.running, reading.running or 0)
    row.prefetched, row.busy_elsewhere = reading.prefetched, reading.busy_elsewhere
    row.longest_running_s = _age(now, claim, reading.running_since)
    row.other_workers = bool(reading.stock_processes or reading.stock_seen) and not reading.suspended
    row.paused = staff.paused or reading.suspended


def gauges(row: QueueStatus, seconds: float) -> Cell:
    cell: Cell = {cells.OLDEST: row.wait_s or 0}
    for name, value in ((cells.DEPTH, row.depth), (cells.PROCESSES, row.processes), (cells.RUNNING, row.running)):
        if value is not None:
            cell[name], cell[f"{name}/"] = value * seconds, seconds
    return cell

"""Arrivals and departures, from what can be counted at the broker.

Jobs are conserved: those that arrived are the rise in the queue's level plus those that left it. That catches
jobs which came and went between two samples. Jobs seen in the lists catch those that left without being counted.
"""

import math

from watchbill.core.ledger import Summary
from watchbill.core.metrics import cells
from watchbill.core.metrics.cells import Cell
from watchbill.core.waits.reader import QueueMemory, Reading

_RECORDING_LASTS = 86400  # how long after its last recorded job a queue's own workers are taken to record
_RECORDING_LAG = 5  # seconds from a job's end to its record, at most
_UNSEEN_RUNNING = 64  # jobs that have left the broker and will be recorded when they end


def is_recorded(memory: QueueMemory, summary: Summary, now: float) -> bool:
    return summary.served or now - memory.counters.get("recorded_at", 0) < _RECORDING_LASTS


def count_flow(
    memory: QueueMemory, summary: Summary, reading: Reading, recorded: int, elapsed: float | None
) -> dict[str, Cell]:
    """What came and went since the last sample, by job class. `recorded` is the workers' count of ended attempts."""
    counters, now = memory.counters, reading.now
    change, supervised = _changes(counters, summary, reading, recorded, elapsed)
    if elapsed is None:
        return {}

    stock = reading.stock_processes or 0
    if summary.served and supervised:
        ended = _unrecorded(counters, reading, change["recorded"], math.inf) if stock else 0
    else:
        ended = _unrecorded(counters, reading, change["recorded"], stock if "recorded_at" in counters else 0)
    if ended and not change["recorded"]:
        counters.pop("recorded_at", None)

    seen, recording = reading.arrived, is_recorded(memory, summary, now)
    if summary.served or change["pulled"] > 0:
        seen = max(0, seen + min(0, change["pulled"]))  # what a supervisor gave back is not new
        flow, allowance = change["listed"] + change["pulled"] + ended, stock
    elif recording:
        flow, allowance = change["level"] + change["recorded"] + ended, _UNSEEN_RUNNING
    else:
        flow, allowance = change["level"] + (reading.ended or 0), stock
    if recording or change["pulled"] > 0 or reading.ended is not None:
        allowance += seen + max(0, int(counters.get("owed", 0)))
    # The surplus has been reported as arrived, and has yet to show in the flow.
    surplus = counters.get("surplus", 0)
    arrived = max(seen, flow - surplus, 0)
    surplus += arrived - flow

    total: Cell = {cells.ARRIVED: arrived, cells.UNCLASSED: arrived - seen if reading.classes else arrived}
    total[cells.DEPARTED] = ended
    if ended == reading.ended and not change["recorded"]:
        total[cells.DEPARTED_DONE], total[cells.DEPARTED_FAILED] = ended - reading.failed, reading.failed
    if not recording:
        surplus = _count_departures(total, counters, reading, surplus, allowance, change["held"], elapsed)
    elif surplus > allowance and reading.fully_counted and not (reading.emptied or change["recorded"]):
        counters.pop("recorded_at", None)  # a backlog moves, and nobody records it
    counters["surplus"] = min(surplus, allowance)

    if recording or reading.ended is not None or reading.fully_counted:
        total[cells.COUNTED] = elapsed
    elif reading.fully_counted is False:
        total[cells.UNCOUNTED] = elapsed
    read = reading.classes.total()
    classes = {job: {cells.ARRIVED: count * seen / read} for job, count in reading.classes.items() if job and seen}
    return {cells.TOTAL: {name: value for name, value in total.items() if value}, **classes}


def _count_departures(
    total: Cell, counters: dict[str, float], reading: Reading, surplus: float, allowance: int, held: int, elapsed: float
) -> float:
    """Count the jobs that left with no trace. Returns the surplus without those that no worker need have run."""
    surplus -= min(surplus, reading.cancelled)
    emptied = min(reading.emptied + max(0, -held), max(0, surplus - (reading.stock_processes or 0)))
    # A purge empties a list at once. Workers do so only at the pace that they had.
    if emptied > 2 * counters.pop("pace", 0) * elapsed:
        surplus -= emptied
        total[cells.VANISHED] = 0 if reading.stock_processes == 0 else emptied
    total[cells.DEPARTED] += max(0, surplus - allowance)
    if total[cells.DEPARTED]:
        counters["pace"] = round(total[cells.DEPARTED] / elapsed, 3)
    return surplus


def _changes(
    counters: dict[str, float], summary: Summary, reading: Reading, recorded: int, elapsed: float | None
) -> tuple[dict[str, int], bool]:
    """How the counts have changed, and whether what was recorded meanwhile can be a supervisor's work."""
    held = sum(summary.held_by.values())
    present = {"pulled": summary.pulled, "listed": summary.listed + reading.at_broker}
    present |= {"level": reading.level + held, "held": held, "recorded": recorded}
    change = {name: value - int(counters.get(name, 0)) for name, value in present.items()}
    if change["pulled"] > 0 or (summary.served and summary.running):
        counters["claimed_at"] = reading.now
    supervised = counters.get("claimed_at", 0) > reading.now - (elapsed or 0) - _RECORDING_LAG
    # A supervisor's records say nothing of the workers that come after it.
    if supervised:
        counters.pop("recorded_at", None)
    elif change["recorded"] > 0:
        counters["recorded_at"] = reading.now
    if "pulled" not in counters:
        change["pulled"] = 0 if elapsed is None else min(summary.pulled, _UNSEEN_RUNNING)
        change["recorded"] = 0 if elapsed is None else min(recorded, max(reading.ended or 0, change["pulled"]))
    change["recorded"] = max(0, change["recorded"])
    counters.update(present)
    return change, supervised


def _unrecorded(counters: dict[str, float], reading: Reading, recorded: int, to_follow: float) -> int:
    """Of the ends that the framework counted, those that no worker has recorded. Up to `to_follow` may yet be."""
    if reading.ended is None:
        return 0
    owed = max(counters.pop("owed", 0) + reading.ended - recorded, -min(to_follow, reading.stock_processes or 0))
    old, since = counters.pop("owed_old", 0) - recorded, counters.pop("owed_at", reading.now)
    late = max(0, owed - to_follow, min(owed, old) if reading.now - since >= _RECORDING_LAG else 0)
    if owed != late:
        counters["owed"] = owed - late
    if owed > late:
        counters["owed_old"], counters["owed_at"] = (old - late, since) if old > late else (owed - late, reading.now)
    return int(late)

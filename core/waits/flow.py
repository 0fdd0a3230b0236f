"""Arrivals and departures, from what can be counted at the broker.

Jobs are conserved: those that arrived are the rise in the queue's level plus those that left it. That catches
jobs which came and went between two samples. Jobs seen in the lists catch those that left without being counted.
"""

from watchbill.core.ledger import Summary
from watchbill.core.metrics import cells
from watchbill.core.metrics.cells import Cell
from watchbill.core.waits.reader import QueueMemory, Reading

_RECORDING_LASTS = 86400  # how long after its last recorded job a queue's workers are taken to record
_UNSEEN_RUNNING = 64  # jobs that have left the broker and will be recorded when they end


def is_recorded(memory: QueueMemory, summary: Summary, now: float) -> bool:
    return summary.served or now - memory.counters.get("recorded_at", 0) < _RECORDING_LASTS


def count_flow(
    memory: QueueMemory, summary: Summary, reading: Reading, recorded: int, now: float, elapsed: float | None
) -> dict[str, Cell]:
    """What came and went since the last sample, by job class. `recorded` is the workers' count of ended attempts."""
    counters = memory.counters
    level = reading.level + sum(summary.held_by.values())
    present = {"pulled": summary.pulled, "listed": summary.listed, "level": level, "recorded": recorded}
    change = {name: value - int(counters.get(name, 0)) for name, value in present.items()}
    if "pulled" not in counters:
        change["pulled"] = change["recorded"] = 0 if elapsed is None else min(summary.pulled, _UNSEEN_RUNNING)
    if recorded != counters.get("recorded", 0):
        counters["recorded_at"] = now
    counters.update(present)
    if elapsed is None:
        return {}

    seen, ended, recording = reading.arrived, 0, is_recorded(memory, summary, now)
    if summary.served or change["pulled"] > 0:
        seen = max(0, seen + min(0, change["pulled"]))  # what a supervisor gave back is not new
        flow, allowance = change["listed"] + change["pulled"], seen
    elif recording:
        flow, allowance = change["level"] + max(0, change["recorded"]), seen + _UNSEEN_RUNNING
    elif reading.ended is not None:
        ended = reading.ended
        flow, allowance = change["level"] + ended, seen + (reading.stock_processes or 0)
    else:
        flow, allowance = change["level"], 0
    # The surplus has been reported as arrived, and has yet to show in the flow.
    surplus = counters.get("surplus", 0)
    arrived = max(seen, flow - surplus, 0)
    surplus += arrived - flow
    counters["surplus"] = min(surplus, allowance)

    total: Cell = {cells.ARRIVED: arrived, cells.UNCLASSED: arrived - seen if reading.classes else arrived}
    if not recording:
        total[cells.DEPARTED] = ended + surplus - counters["surplus"]
    if recording or reading.ended is not None or reading.sealed:
        total[cells.COUNTED] = elapsed
    elif reading.sealed is False:
        total[cells.BLIND] = elapsed
    read = reading.classes.total()
    classes = {job: {cells.ARRIVED: count * seen / read} for job, count in reading.classes.items() if job and seen}
    return {cells.TOTAL: {name: value for name, value in total.items() if value}, **classes}

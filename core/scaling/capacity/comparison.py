"""The same traffic under several rules, side by side."""

import math
import statistics
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.scaling.capacity.horizon import Horizon
from watchbill.core.scaling.capacity.simulation import Balancer, Simulation
from watchbill.core.scaling.capacity.traffic import Arrival

DRAIN_S = 3600  # how long after the last arrival a backlog is followed
HORIZON = "horizon"


class Waits(BaseModel):
    """A job that never started counts with the time that it had waited."""

    jobs: int
    never_started: int
    wait_mean_s: float | None
    wait_p50_s: float | None
    wait_p95_s: float | None
    wait_max_s: float | None


class Outcome(Waits):
    rule: str
    process_seconds: float
    peak_processes: int
    queues: dict[str, Waits]


def percentile(ordered: Sequence[float], share: float) -> float:
    return ordered[max(0, math.ceil(share * len(ordered)) - 1)]


def compare(configs: Mapping[str, SupervisorSettings], jobs: Sequence[Arrival], overhead_s: float = 0) -> list[Outcome]:
    """Run the jobs under each config, then under Horizon's rule with the limits of the last."""
    runs = {name: Simulation(settings, Balancer(settings), jobs, overhead_s) for name, settings in configs.items()}
    last = list(configs.values())[-1]
    runs[HORIZON] = Simulation(last, Horizon(last), jobs, overhead_s)
    for run in runs.values():
        run.run(max((job.at for job in jobs), default=0) + DRAIN_S, stop_when_drained=True)
    # Idle processes cost too, so every rule is charged for the same length of time.
    end = max(run.now for run in runs.values())
    for run in runs.values():
        run.run(end)
    return [_outcome(name, run) for name, run in runs.items()]


def _outcome(rule: str, run: Simulation) -> Outcome:
    return Outcome(
        **dict(_waits(run, list(run.lines))),
        rule=rule,
        process_seconds=round(run.process_seconds, 1),
        peak_processes=run.peak_processes,
        queues={queue: _waits(run, [queue]) for queue in run.lines},
    )


def _waits(run: Simulation, queues: Sequence[str]) -> Waits:
    left = [run.now - since for queue in queues for since, _, _ in run.lines[queue].waiting]
    waits = sorted([*left, *(wait for queue in queues for wait in run.lines[queue].waits)])
    p50, p95, most = (round(percentile(waits, share), 3) if waits else None for share in (0.5, 0.95, 1))
    return Waits(
        jobs=len(waits),
        never_started=len(left),
        wait_mean_s=round(statistics.fmean(waits), 3) if waits else None,
        wait_p50_s=p50,
        wait_p95_s=p95,
        wait_max_s=most,
    )

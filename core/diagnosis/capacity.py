"""Causes of capacity: too few processes, or something behind them that more processes cannot help."""

import math

from watchbill.core.balancer.plateau import HELD, TRYING
from watchbill.core.capacity.erlang import MAX_LOAD, size
from watchbill.core.diagnosis.case import Case, Diagnosis, Figures
from watchbill.core.diagnosis.stretches import busy, ended, onset
from watchbill.core.diagnosis.traffic import slowed_class
from watchbill.core.figures import count, per_minute, seconds
from watchbill.core.metrics import Point

MORE = 1.5  # times the processes, for a comparison to mean anything
_DO_NOT_ADD = "Do not add workers."
_LIMITS = {
    "downstream": ("a downstream's limit", "Raise its concurrency or rate only if the service can take it."),
    "overlap": ("a without_overlapping lock", "Narrow the lock's key, or shorten the job that holds it."),
    "idempotency": ("a running job with the same idempotency key", "Look at why that job is taking so long."),
}


def limit_binding(case: Case) -> Diagnosis | None:
    queue = case.queue
    reason = max(_LIMITS, key=lambda name: queue.held_by.get(name, 0))
    held = queue.held_by.get(reason, 0)
    if held <= (queue.depth or 0) or (queue.processes == 0 and not case.live):
        return None
    what, fix = _LIMITS[reason]
    return Diagnosis(
        cause="downstream_saturated",
        evidence=f"{count(held, 'job')} held by {what}, and {queue.depth or 0:,} waiting for a process.",
        fix=f"{_DO_NOT_ADD} {fix}",
        figures={"held": held, "held_by": reason, "depth": queue.depth, "throughput": case.whole.now.throughput},
    )


def saturated(case: Case) -> Diagnosis | None:
    now = case.whole.now
    fix = f"{_DO_NOT_ADD} Find what the jobs share, such as a database or an API, and name its limit in [downstreams]."
    for state in case.live:
        if (reason := state.queues[case.queue.queue].reason).startswith(HELD):
            figures: Figures = {"processes": case.queue.processes, "throughput": now.throughput}
            return Diagnosis(cause="downstream_saturated", evidence=reason, fix=fix, figures=figures)
    fewer = _same_work_on_fewer(case)
    if fewer is None:
        return None
    return Diagnosis(
        cause="downstream_saturated",
        evidence=f"Busy processes went from {busy(fewer):.1f} to {busy(now):.1f}, but completions only from "
        f"{per_minute(fewer.throughput or 0)} to {per_minute(now.throughput or 0)}: each job just takes longer.",
        fix=fix,
        figures={
            "running_before": busy(fewer),
            "running": busy(now),
            "throughput_before": fewer.throughput,
            "throughput": now.throughput,
        },
    )


def _same_work_on_fewer(case: Case) -> Point | None:
    """An earlier time at which far fewer processes did about as much."""
    before, now = case.whole
    if not now.throughput or ended(now) < 10:
        return None
    for point in case.points[onset(case.points) + 1 :]:
        level = ended(point) >= 10 and 0.85 <= now.throughput / (point.throughput or 1) <= 1.15
        if level and busy(now) >= MORE * busy(point) > 0:
            return point
    # Jobs that slow down by themselves do so at any traffic. These slowed when more was asked of them.
    pushed = (now.arrivals or 0) > 1.3 * (before.arrivals or math.inf) or not now.arrivals
    kept_up = now.throughput >= 0.9 * (before.throughput or math.inf)
    return before if pushed and kept_up and busy(now) >= 2 * busy(before) and slowed_class(case) else None


def starved(case: Case) -> Diagnosis | None:
    """The queue's pool is full of other queues' jobs."""
    queue = case.queue
    if queue.busy_elsewhere and not (queue.running or case.live or case.whole.now.throughput):
        return Diagnosis(
            cause="under_provisioned",
            evidence=f"Its workers are busy on other queues ({queue.busy_elsewhere} of {queue.processes}).",
            fix=f"Start a worker for {queue.queue} alone, or name it first in the workers' list of queues.",
            figures={"processes": queue.processes, "depth": queue.depth, "busy_elsewhere": queue.busy_elsewhere},
        )
    if queue.running or not case.live or any(state.running < state.processes for state in case.live):
        return None
    state = case.live[0]
    other = max(state.queues, key=lambda name: state.queues[name].running)
    if other == queue.queue or not state.running:
        return None
    return Diagnosis(
        cause="under_provisioned",
        evidence=f"All {count(state.processes, 'process')} of {state.name} are busy on other queues, mostly {other}.",
        fix=f"Raise max_processes of {state.name}, or give {queue.queue} a supervisor of its own.",
        figures={"processes": state.processes, "depth": queue.depth, "busiest_queue": other},
    )


def under_provisioned(case: Case) -> Diagnosis | None:
    queue, now = case.queue, case.whole.now
    if not (queue.depth and now.throughput) or ended(now) < 1.5:
        return None
    processes = queue.processes or queue.running
    working = max(queue.running or 0, now.running or 0, busy(now))
    known = queue.running is not None and (now.runtime_ms or 0) > 100  # samples miss jobs that are quicker
    if processes and known and working < processes / 2 and not any(s.running >= s.processes for s in case.live):
        return None
    arrivals, clears_s = now.arrivals or 0, 60 * queue.depth / now.throughput
    pool = count(processes, "process") if processes else "the workers"
    evidence = f"Lately {per_minute(arrivals)} arrive, and {pool} can finish {per_minute(now.throughput)}."
    if arrivals <= now.throughput:
        evidence = f"{count(queue.depth, 'job')} waiting: {seconds(clears_s)} of work for {pool}."
    target = queue.threshold_s or 60
    backlog = _peak_depth(case)
    more = max(arrivals / now.throughput / 0.85, 60 * backlog / now.throughput / target, 1.1)
    figures: Figures = {"arrivals": now.arrivals, "throughput": now.throughput, "processes": processes}
    if not processes:
        fix = f"Run about {more:.1f} times as many workers."
        if now.runtime_ms is None and not case.whole.before.throughput:
            fix += " Or the jobs have slowed: with watchbill.install(app), this could tell."
        return Diagnosis(cause="under_provisioned", evidence=evidence, fix=fix, figures=figures)
    # Under a backlog this is what a job costs a process, the framework's overhead included.
    cost_s = 60 * (max(busy(now), now.running or 0) if known else processes) / now.throughput
    if arrivals > now.throughput and arrivals / 60 * cost_s < MAX_LOAD:
        needed = size(arrivals / 60, cost_s, target, now.runtime_cv2 or 0).processes
    else:
        needed = math.ceil(arrivals / 60 * cost_s + backlog * cost_s / target)
    needed = max(needed, processes + 1)
    figures |= {"runtime_ms": now.runtime_ms, "processes_needed": needed}
    fix = f"It needs {count(needed, 'process')} to keep waits under {seconds(target)}. {_how_to_add(case)}"
    return Diagnosis(cause="under_provisioned", evidence=evidence, fix=fix, figures=figures)


def _peak_depth(case: Case) -> float:
    """Since the oldest job came. Part of a burst has drained by the time that it raises an alert."""
    since = case.points[-1].at - (case.queue.wait_s or 0)
    depths = [point.depth or 0 for point in case.points if point.at + point.seconds > since]
    return max([case.queue.depth or 0, *depths])


def _how_to_add(case: Case) -> str:
    if not case.live:
        return "Start more workers."
    state = case.live[0]
    reason = state.queues[case.queue.queue].reason
    if state.processes >= state.max_processes or reason.startswith(TRYING):
        return f"Raise max_processes of {state.name} from {state.max_processes}, or add a host."
    return f"The balancer of {state.name} says: {reason}"

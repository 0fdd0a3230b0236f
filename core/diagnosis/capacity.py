"""Causes of capacity: too few processes, or something behind them that more processes cannot help."""

from dataclasses import replace

from watchbill.core.diagnosis.actions import Action, Do
from watchbill.core.diagnosis.case import Case, Diagnosis, Figures
from watchbill.core.diagnosis.growth import fruitless_growth
from watchbill.core.diagnosis.more_workers import add_processes, add_with_care
from watchbill.core.diagnosis.workers import stuck_workers
from watchbill.core.figures import count
from watchbill.core.metrics.point import busy, ended
from watchbill.core.scaling.balancer.plateau import BY_CPU, DATED
from watchbill.core.scaling.capacity.need import limit_binds, plateau

_LIMITS = {
    "downstream": ("a downstream's limit", Do.RAISE_LIMIT),
    "overlap": ("a without_overlapping lock", Do.NARROW_LOCK),
    "idempotency": ("a running job with the same idempotency key", Do.CHECK_KEY_HOLDER),
}


def limit_binding(case: Case) -> Diagnosis | None:
    queue = case.queue
    reason = max(_LIMITS, key=lambda name: queue.held_by.get(name, 0))
    held = queue.held_by.get(reason, 0)
    # Jobs stay held when their workers go, and then it is not the limit that keeps them.
    unserved = not any(state.processes for state in case.live) if case.supervisors else queue.processes == 0
    if not limit_binds(queue, reason) or (unserved and not queue.other_workers):
        return None
    # Jobs that hang keep their permits, however many processes are idle beside them.
    if hung := stuck_workers(replace(case, queue=queue.model_copy(update={"processes": queue.running}))):
        return hung
    what, do = _LIMITS[reason]
    return Diagnosis(
        cause="downstream_saturated",
        evidence=f"{count(held, 'job')} held by {what}, and {queue.depth or 0:,} waiting for a process.",
        actions=[Action(do=Do.ADD_NO_WORKERS), Action(do=do)],
        figures={"held": held, "held_by": reason, "depth": queue.depth, "throughput": queue.throughput},
    )


def saturated(case: Case) -> Diagnosis | None:
    """Only where two sizes of the pool were compared: jobs that merely slowed may well need more processes."""
    queue = case.queue
    figures: Figures = {"processes": queue.processes, "throughput": queue.throughput}
    if evidence := plateau(queue, case.live, BY_CPU):
        return Diagnosis(
            cause="downstream_saturated", evidence=evidence, actions=[Action(do=Do.ADD_CPU)], figures=figures
        )
    if not (evidence := plateau(queue, case.live)):
        if not (growth := fruitless_growth(case)):
            return None
        fewer, more = growth
        times, gain = (more.running or 0) / (fewer.running or 1), (more.throughput or 0) / (fewer.throughput or 1)
        evidence = (
            f"The busy processes grew {times:.1f} times under this backlog, on the same mix of jobs, "
            f"and throughput changed by {gain - 1:+.0%}: each job just takes longer."
        )
        figures |= {"running_before": fewer.running, "running": queue.running, "throughput_before": fewer.throughput}
    actions = [] if DATED in evidence else [Action(do=Do.ADD_NO_WORKERS)]
    actions.append(Action(do=Do.RELIEVE_BOTTLENECK))
    return Diagnosis(cause="downstream_saturated", evidence=evidence, actions=actions, figures=figures)


def starved(case: Case) -> Diagnosis | None:
    """The queue's pool is full of other queues' jobs."""
    queue = case.queue
    if queue.busy_elsewhere and not (queue.running or case.live or case.whole.now.throughput):
        return Diagnosis(
            cause="under_provisioned",
            evidence=f"{count(queue.busy_elsewhere, 'worker')} of this queue are busy on other queues.",
            actions=[Action(do=Do.START_OWN_WORKER, name=queue.queue)],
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
        evidence=f"Every process of {state.name} is busy on another queue, mostly {other}.",
        actions=[add_processes(case)],
        figures={"processes": queue.processes, "depth": queue.depth, "busiest_queue": other},
    )


def under_provisioned(case: Case) -> Diagnosis | None:
    queue, now = case.queue, case.whole.now
    processes = queue.processes or queue.running
    full = bool(queue.running) and (queue.running or 0) >= (processes or 0)
    if not queue.depth or not (full or ended(now) >= 1.5):
        return None
    working = max(queue.running or 0, now.running or 0, busy(now))
    known = queue.running is not None and (now.runtime_ms or 0) > 100  # samples miss jobs that are quicker
    if processes and known and working < processes / 2 and not any(s.running >= s.processes for s in case.live):
        return None
    pool = count(queue.processes, "busy process") if queue.processes else "the workers"
    evidence = f"{count(queue.depth, 'job')} waiting for {pool}."
    if queue.arrivals is not None and queue.throughput is not None:
        evidence += f" In the last minute {queue.arrivals:,.0f} arrived and {queue.throughput:,.0f} ended."
    actions = add_with_care(case)
    if queue.runtime_ms is None and not case.live:
        actions.append(Action(do=Do.RECORD_RUNTIMES))
    figures: Figures = {"arrivals": queue.arrivals, "throughput": queue.throughput, "processes": queue.processes}
    figures["runtime_ms"] = queue.runtime_ms
    return Diagnosis(cause="under_provisioned", evidence=evidence, actions=actions, figures=figures)

"""Floors and ceilings for each supervisor, from measured traffic and the downstreams' limits."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tomli_w
from pydantic import BaseModel

from watchbill.core.config import Config
from watchbill.core.config.supervisors import MAX_PROCESSES, SupervisorSettings
from watchbill.core.figures import count
from watchbill.core.metrics import Metrics, Point
from watchbill.core.metrics.buckets import FINE_STEP
from watchbill.core.metrics.point import busy, merge
from watchbill.core.policies.policy import Policies
from watchbill.core.project import Project
from watchbill.core.scaling.capacity.erlang import DEFAULT_WAIT_S, size
from watchbill.core.scaling.capacity.host_demand import running, settings_in_force
from watchbill.core.scaling.capacity.need import Saturated, keeping_up, processes_needed
from watchbill.core.status import Status

RECENT_S = 3600  # as far back as history is kept in steps finer than a snapshot


class Measured(NamedTuple):
    whole: Point
    minutes: Sequence[Point]
    jobs: Mapping[str, Point]
    needed: int | None = None  # the processes that it needs now
    late: bool = False
    room: int = 0  # the most processes that it can have as things are


class QueuePlan(BaseModel):
    connection: str
    queue: str
    wait_target: float
    rate: float | None = None  # per second
    peak_rate: float | None = None
    runtime_s: float | None = None
    cv2: float | None = None
    processes: int | None = None  # fleet-wide, for the mean rate
    utilisation: float | None = None
    peak_processes: int | None = None
    processes_needed: int | None = None  # now, as alerts and /api/hosts have it
    useful_processes: int | None = None  # the most that the downstreams' limits can keep busy
    limited_by: list[str] = []


class SupervisorPlan(BaseModel):
    name: str
    hosts: int
    min_processes: int
    max_processes: int
    fleet_max_processes: int | None
    notes: list[str]


def plan_project(
    project: Project,
    status: Status,
    saturated: Saturated,
    span: float,
    wait_s: float | None = None,
    only: str | None = None,
) -> tuple[list[QueuePlan], list[SupervisorPlan]]:
    """Plan each supervisor that has run jobs in the last `span` seconds, and each queue that has no supervisor."""
    config = project.config
    rows = {(row.connection, row.queue): row for row in status.queues}

    def planned(connection: str, queue: str, default_s: float, spare: int = 0) -> QueuePlan:
        measured = _measure(project, connection, queue, span)
        if (row := rows.get((connection, queue))) and row.depth is not None:
            late = 0 < row.threshold_s < (row.wait_s or 0) and not row.paused
            needed, room = processes_needed(row, status.supervisors, saturated), (row.processes or 0) + spare
            measured = measured._replace(needed=needed, late=late, room=room)
        return plan_queue(config, connection, queue, measured, default_s if wait_s is None else wait_s)

    queues, supervisors = [], []
    for name in [only] if only else config.supervisors:
        settings, states = settings_in_force(config, name, status), running(name, status)
        hosts = max(1, len(states))
        spare = max(0, hosts * settings.max_processes - sum(state.processes for state in states))
        own = [planned(config.connection_of(name), queue, settings.wait_target, spare) for queue in settings.queues]
        queues += own
        if any(queue.processes is not None for queue in own):
            supervisors.append(plan_supervisor(name, settings, own, hosts))
    supervised = {(queue.connection, queue.queue) for queue in queues}
    for row in () if only else status.queues:
        if (row.connection, row.queue) not in supervised:
            queues.append(planned(row.connection, row.queue, DEFAULT_WAIT_S))
    return queues, supervisors


def _measure(project: Project, connection: str, queue: str, span: float) -> Measured:
    metrics = Metrics(project)
    return Measured(
        metrics.summary(connection, queue, span=span),
        _minutes(metrics, connection, queue, span),
        metrics.jobs(connection, queue, span=span),
    )


def _minutes(metrics: Metrics, connection: str, queue: str, span: float) -> list[Point]:
    """By the minute where that is kept: a snapshot hides a peak, and waters down traffic that began within it."""
    fine = metrics.series(connection, queue, span=min(span, RECENT_S), step=FINE_STEP)
    coarse = metrics.series(connection, queue, span=span, step=max(60, span / 1440)) if span > RECENT_S else []
    if not fine:
        return coarse
    cut = fine[-1].at - RECENT_S
    older = [point for point in coarse if point.at < cut]
    since = older[-1].at + older[-1].seconds if older else 0
    fine = [point for point in fine if point.at >= since]
    steps = max(1, round(60 / fine[0].seconds)) if len(fine) > 1 else 1
    return [*older, *(merge(fine[start : start + steps]) for start in range(0, len(fine), steps))]


def plan_queue(config: Config, connection: str, queue: str, measured: Measured, wait_s: float) -> QueuePlan:
    plan = QueuePlan(connection=connection, queue=queue, wait_target=wait_s, processes_needed=measured.needed)
    whole = measured.whole
    # Over the time that has data, which is less than the span on a new install.
    rates = [(rate / 60, point.seconds) for point in measured.minutes if (rate := _rate(point)) is not None]
    if whole.runtime_ms is None or not rates:
        return plan
    plan.rate = sum(rate * seconds for rate, seconds in rates) / sum(seconds for _, seconds in rates)
    plan.peak_rate = max([plan.rate, *(rate for rate, seconds in rates if seconds >= 30)])
    plan.runtime_s, plan.cv2 = whole.runtime_ms / 1000, whole.runtime_cv2 or 0
    usual = size(plan.rate, plan.runtime_s, wait_s, plan.cv2)
    plan.processes, plan.utilisation = usual.processes, round(usual.utilisation, 4)
    plan.peak_processes = max(keeping_up(plan.peak_rate, plan.runtime_s, wait_s, plan.cv2), usual.processes)
    if measured.late:
        # A mean over the day says little of an incident, so the ceiling is what its alert asks for.
        # That is no reason to lower one that an earlier peak called for.
        plan.peak_processes = max(measured.needed or 1, min(plan.peak_processes, measured.room))
        plan.processes = min(plan.processes, plan.peak_processes)
        plan.utilisation = round(min(1, plan.rate * plan.runtime_s / max(1, plan.processes)), 4)
    plan.useful_processes, plan.limited_by = _useful(config, measured.jobs, plan.peak_processes or 0)
    return plan


def _rate(point: Point) -> float | None:
    return point.throughput if point.arrivals is None else point.arrivals


def _useful(config: Config, jobs: Mapping[str, Point], peak: int) -> tuple[int | None, list[str]]:
    """What each downstream lets its jobs keep busy, plus the other jobs' share of the peak."""
    policies, total = Policies(config), sum(map(busy, jobs.values()))
    limits: dict[str, int] = {}
    free = 0.0
    for job, point in jobs.items():
        allowed = {}
        for name in policies.resolve(job, None).uses:
            if (downstream := config.downstreams.get(name)) and (downstream.concurrency or downstream.rate):
                by_rate = downstream.rate.per_second * (point.runtime_ms or 0) / 1000 if downstream.rate else math.inf
                allowed[name] = max(1, math.ceil(min(downstream.concurrency or math.inf, by_rate)))
        if allowed:
            tightest = min(allowed, key=allowed.__getitem__)
            limits[tightest] = max(limits.get(tightest, 0), allowed[tightest])
        elif total:
            free += busy(point) / total
    return (sum(limits.values()) + math.ceil(free * peak) if limits else None), sorted(limits)


def plan_supervisor(name: str, settings: SupervisorSettings, queues: Sequence[QueuePlan], hosts: int) -> SupervisorPlan:
    notes, usual, peaks = [], [], []
    for queue in queues:
        useful, peak = queue.useful_processes or MAX_PROCESSES * hosts, queue.peak_processes or 1
        usual.append(min(queue.processes or 1, useful))
        peaks.append(min(peak, useful))
        if queue.processes is None:
            notes.append(f"{queue.queue} has no recorded jobs, and is given one process.")
        elif useful < peak:
            notes.append(
                f"{queue.queue} needs {count(peak, 'process')} at its peak, but the limit of "
                f"{' and '.join(queue.limited_by)} keeps only {useful} busy."
            )
    # The floor is per queue, so the quietest sets it; the balancer raises the others.
    floor = math.ceil((sum(usual) if settings.balance is False else min(usual)) / hosts)
    if settings.balance is False:
        ceiling = math.ceil(sum(peaks) / hosts)
    elif settings.balance == "simple":
        ceiling = math.ceil(max(peaks) / hosts) * len(queues)
    else:
        ceiling = sum(math.ceil(peak / hosts) for peak in peaks)
    if ceiling > MAX_PROCESSES:
        notes.append(f"Each host would need {ceiling} processes, and can run {MAX_PROCESSES}: add hosts.")
        floor, ceiling = min(floor, MAX_PROCESSES // len(queues)), MAX_PROCESSES
    limited = any(queue.limited_by for queue in queues) and settings.balance != "simple"
    return SupervisorPlan(
        name=name,
        hosts=hosts,
        min_processes=floor,
        max_processes=ceiling,
        fleet_max_processes=max(sum(peaks), ceiling) if limited else None,
        notes=notes,
    )


def as_toml(plans: Sequence[SupervisorPlan]) -> str:
    keys = {"min_processes", "max_processes", "fleet_max_processes"}
    tables = {plan.name: plan.model_dump(include=keys, exclude_none=True) for plan in plans}
    return tomli_w.dumps({"supervisors": tables}) if tables else ""

"""How many processes one queue could use on this host, by each strategy, before any limit."""

import math
from typing import NamedTuple

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.figures import count, seconds
from watchbill.core.scaling.balancer.readings import Reading

UTILISATION = 0.85  # above this, random arrivals queue up faster than the estimates follow
AIM = 0.8  # of wait_target; the rest is margin for error in the estimates
LEAST_SLACK = 0.1  # of wait_target; a late backlog is given this long


class Demand(NamedTuple):
    processes: int
    weight: float  # its claim against other queues, when there are too few processes for all
    reason: str
    capped: bool = False  # by a trial of fewer processes, or by its result


def demand(settings: SupervisorSettings, reading: Reading, hosts: int) -> Demand:
    if reading.paused:
        return Demand(reading.running, 0, "Paused.")
    if not reading.depth:
        reason = f"{count(reading.running, 'job')} running, none waiting." if reading.running else "Idle."
        weight = 1 if settings.strategy == "wait" else _work(settings, reading, reading.running)
        return Demand(reading.running, weight, reason)
    # More than one process a job is never of use, so a single job cannot send a pool to its ceiling.
    useful = reading.running + math.ceil(reading.depth / hosts)
    waiting = f"{count(reading.depth, 'job')} waiting"
    if settings.strategy == "wait":
        needed, reason = _to_hold_target(reading, settings.wait_target, hosts)
        return Demand(min(useful, needed), 1, f"{waiting}{reason}")
    if settings.strategy == "time":
        waiting += f", {seconds(_work(settings, reading, reading.depth))} of work"
    return Demand(useful, _work(settings, reading, useful), f"{waiting}.")


def _work(settings: SupervisorSettings, reading: Reading, jobs: int) -> float:
    if settings.strategy == "size":
        return jobs
    return jobs * (_runtime(reading) or 1)


def _stalled_s(reading: Reading) -> float:
    """How long jobs have run with none ending, if that is more than their history explains."""
    stalled = reading.longest_running_s if reading.running else 0
    if reading.quiet_s is not None:
        stalled = min(stalled, reading.quiet_s)
    return stalled if stalled > 2 * (reading.runtime_s or 0) else 0


def _runtime(reading: Reading) -> float:
    """The mean, unless the running jobs show it to be stale: such a job is, on average, half done."""
    # Only the time since the backlog formed counts, or one long job would make all behind it look long.
    return max(reading.runtime_s or 0, 2 * min(_stalled_s(reading), reading.oldest_s))


def _to_hold_target(reading: Reading, target: float, hosts: int) -> tuple[int, str]:
    runtime, rate = _runtime(reading), reading.arrival_rate or 0
    slack = max(AIM * target - reading.oldest_s, LEAST_SLACK * target)
    # Enough for the arrivals, and for the backlog. Not the sum: later arrivals queue behind it with time of their own.
    needed = math.ceil(max(rate / UTILISATION, reading.depth / slack) * runtime / hosts)
    # Whatever the estimates say, a job that is getting late or sits behind an overrun needs a free process.
    blocked = reading.oldest_s > AIM * target or _stalled_s(reading) > target / 5
    each = f"about {seconds(runtime)} each" if runtime else "runtime unknown"
    oldest = f"the oldest for {seconds(reading.oldest_s)} (target {seconds(target)})"
    reason = f", {oldest}; {rate:.1f}/s arriving, {each}."
    return max(needed, reading.running + blocked, 1), reason

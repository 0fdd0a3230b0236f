"""How many processes a queue needs now. Alerts, `status`, `plan` and `/api/hosts` all take the number from here."""

import math
import sys
from collections.abc import Collection, Iterable

from watchbill.core.fleet.roster import SupervisorState
from watchbill.core.scaling.balancer.plateau import HELD
from watchbill.core.scaling.capacity.erlang import size
from watchbill.core.status import QueueStatus

UTILISATION = 0.8  # of the processes that keep up with arrivals; the rest absorbs bursts
CLEAR_IN_S = 60.0  # to clear a backlog. A host takes about that long to come, so asking for less buys nothing
_LEAST_WAIT_S = 10  # jobs that came within less than this are a burst, and say nothing of a rate
_LARGE_LOAD = 1000  # from here on the margin of UTILISATION is always more than chance calls for

Saturated = Collection[tuple[str, str]]  # by connection and queue: more processes were found not to help


def keeping_up(rate: float, cost_s: float, wait_s: float, cv2: float = 1) -> int:
    """The processes for `rate` jobs a second: with a margin, and enough that 95% start within `wait_s`."""
    load = rate * cost_s
    by_chance = size(rate, cost_s, wait_s, cv2).processes if 0 < load < _LARGE_LOAD else 0
    return max(math.ceil(load / UTILISATION), by_chance)


def processes_needed(queue: QueueStatus, supervisors: Iterable[SupervisorState] = (), saturated: Saturated = ()) -> int:
    """Over the whole fleet: enough to keep up with arrivals, and to clear the backlog in a minute."""
    running, depth, wait = queue.running or 0, queue.depth or 0, queue.wait_s or 0
    if queue.paused and not queue.other_workers:
        return running
    # Held jobs call for no process, but only a running supervisor releases them.
    least = max(running, 1 if depth or queue.held else 0)
    if limit_binds(queue, "downstream") or plateau(queue, supervisors) or (queue.connection, queue.queue) in saturated:
        return least
    # Until a job has ended, those that run show how long one takes at the least.
    cost_ms = queue.job_cost_ms or queue.runtime_ms
    cost_s = (queue.longest_running_s or 0) if cost_ms is None else cost_ms / 1000
    threshold = queue.threshold_s or CLEAR_IN_S
    rate = (queue.arrivals or 0) / 60
    if wait:
        # The waiting jobs all came since the oldest did, which shows a rise sooner than the minute's count.
        rate = max(rate, depth / max(wait, threshold, _LEAST_WAIT_S))
    steady = max(keeping_up(rate, cost_s, threshold), running if depth else 0)
    needed = steady + round(depth * min(1, cost_s / CLEAR_IN_S))
    if queue.running is not None and wait > min(threshold, _LEAST_WAIT_S):
        # All that has come in that time is here, so a further process would find no job.
        needed = min(needed, running + depth)
    return max(least, min(needed, largest_step(queue)))


def largest_step(queue: QueueStatus) -> int:
    """Jobs that crowd a service slow down with each process added, and would ask for more without end."""
    return max(4 * queue.running, queue.running + 12) if queue.running and queue.depth else sys.maxsize


def limit_binds(queue: QueueStatus, reason: str) -> bool:
    """Whether jobs wait for this kind of hold rather than for a process."""
    depth, running = queue.depth or 0, queue.running or 0
    # A gate lets through only as many as it has room for. If even those find no process, the pool is the limit.
    # So is a full pool with a line of its own: under a limit, free processes would move those jobs to its holds.
    let_through = queue.held is not None and queue.held < queue.held_by.get(reason, 0)
    pool_binds = 0 < (queue.processes or 0) <= running and (let_through or running < depth)
    return queue.held_by.get(reason, 0) > depth and not pool_binds


def plateau(queue: QueueStatus, supervisors: Iterable[SupervisorState], kind: str = HELD) -> str | None:
    """What a balancer found, if it has tried more processes on this queue and got no more done."""
    serving = (state for state in supervisors if state.connection == queue.connection and not state.silent)
    reasons = (state.queues[queue.queue].reason for state in serving if queue.queue in state.queues)
    return next((reason for reason in reasons if reason.startswith(kind)), None)

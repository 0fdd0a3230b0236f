"""How many hosts a supervisor's queues call for: the figure that an autoscaler follows."""

import math
from dataclasses import dataclass

from watchbill.core.config import Config
from watchbill.core.status import QueueStatus, Status

UTILISATION = 0.8  # of the processes that keep up with arrivals; the rest absorbs bursts
CLEAR_IN = 60.0  # seconds to clear a backlog. A host takes about that long to come, so asking for less buys nothing


@dataclass(frozen=True)
class Demand:
    hosts: int
    processes: int


def demand(config: Config, supervisor: str, status: Status) -> Demand:
    settings, connection = config.supervisors[supervisor], config.connection_of(supervisor)
    queues = [queue for queue in status.queues if queue.connection == connection and queue.queue in settings.queues]
    needs = [_processes(queue) for queue in queues]
    processes = sum(needs)
    hosts = math.ceil(processes / settings.max_processes)
    if settings.balance == "simple" and needs:
        # Shares are fixed, so the busiest queue decides.
        hosts = math.ceil(max(needs) / max(1, settings.max_processes // len(settings.queues)))
    if ceiling := settings.fleet_max_processes:
        processes, hosts = min(processes, ceiling), min(hosts, math.ceil(ceiling / settings.max_processes))
    return Demand(hosts, processes)


def _processes(queue: QueueStatus) -> int:
    running, depth = queue.running or 0, queue.depth or 0
    if queue.paused:
        return running
    # Held jobs call for no process, but only a running supervisor releases them.
    least = max(running, 1 if depth or queue.held else 0)
    # Until a job has ended, those that run show how long one takes at the least.
    runtime = queue.runtime_ms / 1000 if queue.runtime_ms is not None else queue.longest_running_s or 0
    steady = (queue.arrivals or 0) / 60 * runtime / UTILISATION
    backlog = depth * min(1, runtime / CLEAR_IN)
    if queue.held_by.get("downstream"):
        # More processes would only join the line at the downstream's limit.
        return least
    return max(least, math.ceil(max(steady, running if depth else 0) + backlog))

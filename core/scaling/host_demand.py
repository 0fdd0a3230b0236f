"""How many hosts a supervisor's queues call for: the figure that an autoscaler follows."""

import math
from dataclasses import dataclass

from watchbill.core.config import Config
from watchbill.core.scaling.capacity.need import processes_needed
from watchbill.core.status import Status


@dataclass(frozen=True)
class Demand:
    hosts: int
    processes: int


def demand(config: Config, supervisor: str, status: Status) -> Demand:
    settings, connection = config.supervisors[supervisor], config.connection_of(supervisor)
    queues = [queue for queue in status.queues if queue.connection == connection and queue.queue in settings.queues]
    needs = [processes_needed(queue, status.supervisors) for queue in queues]
    processes = sum(needs)
    hosts = math.ceil(processes / settings.max_processes)
    if settings.balance == "simple" and needs:
        # Shares are fixed, so the busiest queue decides.
        hosts = math.ceil(max(needs) / max(1, settings.max_processes // len(settings.queues)))
    if ceiling := settings.fleet_max_processes:
        processes, hosts = min(processes, ceiling), min(hosts, math.ceil(ceiling / settings.max_processes))
    return Demand(hosts, processes)

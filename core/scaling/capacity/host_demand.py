"""How many hosts a supervisor's queues call for: the figure that an autoscaler follows."""

import math
from dataclasses import dataclass

from watchbill.core.config import Config
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.fleet.roster import SupervisorState
from watchbill.core.scaling.balancer.plateau import BY_CPU
from watchbill.core.scaling.capacity.need import Saturated, processes_needed
from watchbill.core.status import Status


@dataclass(frozen=True)
class Demand:
    hosts: int
    processes: int


def settings_in_force(config: Config, supervisor: str, status: Status) -> SupervisorSettings:
    """The app's own settings can fill in a ceiling and queues, which only a running supervisor has seen."""
    settings, states = config.supervisors[supervisor], running(supervisor, status)
    if not states:
        return settings
    newest = max(states, key=lambda state: state.started_at)
    most = settings.max_processes if "max_processes" in settings.model_fields_set else newest.max_processes
    queues = tuple(dict.fromkeys([*settings.queues, *newest.queues]))
    return settings.model_copy(update={"max_processes": max(1, most), "queues": queues})


def running(supervisor: str, status: Status) -> list[SupervisorState]:
    """Its state on each host."""
    return [
        each for each in status.supervisors if each.name == supervisor and each.state != "draining" and not each.silent
    ]


def _processes_a_host(settings: SupervisorSettings, states: list[SupervisorState]) -> int:
    full = (state for state in states if any(share.reason.startswith(BY_CPU) for share in state.queues.values()))
    return max(1, min((state.processes for state in full), default=settings.max_processes))


def demand(config: Config, supervisor: str, status: Status, saturated: Saturated = ()) -> Demand:
    settings, connection = settings_in_force(config, supervisor, status), config.connection_of(supervisor)
    queues = [queue for queue in status.queues if queue.connection == connection and queue.queue in settings.queues]
    needs = [processes_needed(queue, status.supervisors, saturated) for queue in queues]
    processes = sum(needs)
    hosts = math.ceil(processes / _processes_a_host(settings, running(supervisor, status)))
    if settings.balance == "simple" and needs:
        # Shares are fixed, so the busiest queue decides.
        hosts = math.ceil(max(needs) / max(1, settings.max_processes // len(settings.queues)))
    if any(queue.depth is None for queue in queues):
        # Jobs that could not be counted are no reason to take a host away.
        hosts = max(hosts, len(running(supervisor, status)), 1)
    if ceiling := settings.fleet_max_processes:
        processes, hosts = min(processes, ceiling), min(hosts, math.ceil(ceiling / settings.max_processes))
    return Demand(hosts, processes)

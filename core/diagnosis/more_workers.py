"""How a queue gets the processes that it needs: which setting or command stands in the way."""

import math
import shlex

from watchbill.core.config.supervisors import MAX_PROCESSES
from watchbill.core.diagnosis.actions import Action, Do
from watchbill.core.diagnosis.case import Case
from watchbill.core.diagnosis.growth import slowed_as_it_grew
from watchbill.core.scaling.balancer.decide import BY_FLEET, BY_MEMORY, BY_SCALE, EVEN_SPLIT
from watchbill.core.scaling.balancer.plateau import TRYING
from watchbill.core.scaling.capacity.need import CLEAR_IN_S, UTILISATION, largest_step, processes_needed


def add_with_care(case: Case) -> list[Action]:
    """More processes, after a look for a bottleneck if the last ones that were added slowed the jobs."""
    return [*([Action(do=Do.SUSPECT_BOTTLENECK)] if slowed_as_it_grew(case) else []), add_processes(case)]


def add_processes(case: Case) -> Action:
    queue = case.queue
    if not case.live and queue.runtime_ms is None and not (queue.running and queue.job_cost_ms):
        return _multiply(case)
    needed = processes_needed(queue, case.supervisors)
    if needed <= (queue.processes or 0):
        return Action(do=Do.WAIT, processes=needed)
    action = Action(do=Do.ADD_WORKERS, processes=needed, at_least=needed == largest_step(queue))
    if not case.live:
        return action
    state = case.live[0]
    hosts = [each for each in case.live if each.name == state.name]
    # What these pools run for other queues stays, and so does what others run for this one.
    total = sum(each.processes for each in hosts) + needed - (queue.processes or 0)
    each, limit = math.ceil(total / len(hosts)), state.queues[queue.queue].reason
    action.do, action.name, action.value = Do.RAISE_MAX_PROCESSES, state.name, min(each, MAX_PROCESSES)
    if BY_SCALE in limit:
        action.do, action.name = Do.SCALE, shlex.quote(state.name)
    elif BY_FLEET in limit:
        action.do, action.value = Do.RAISE_FLEET_MAX_PROCESSES, total
    elif BY_MEMORY in limit:
        action.do, action.host, action.value = Do.ADD_HOST, state.host, None
    elif EVEN_SPLIT in limit:
        action.value = math.ceil(needed / len(hosts)) * len(state.queues)
    elif each <= state.max_processes:
        action.do, action.value = Do.AWAIT_TRIAL if limit.startswith(TRYING) else Do.LET_GROW, None
    return action


def _multiply(case: Case) -> Action:
    """Workers that can be neither counted nor timed are sized by what they have been finishing."""
    queue, now = case.queue, case.whole.now
    if not now.throughput:
        return Action(do=Do.ADD_WORKERS)
    wanted = (now.arrivals or 0) / UTILISATION + (queue.depth or 0) * 60 / CLEAR_IN_S
    if wanted <= now.throughput:
        return Action(do=Do.WAIT)
    return Action(do=Do.MULTIPLY_WORKERS, value=math.ceil(10 * wanted / now.throughput) / 10)

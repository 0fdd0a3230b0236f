"""Which queues are told not to add workers, so that `plan` and an autoscaler add none either."""

import time

from watchbill.core.diagnosis.actions import Do
from watchbill.core.diagnosis.gather import diagnose_queue
from watchbill.core.project import Project
from watchbill.core.scaling.capacity.need import Saturated, processes_needed
from watchbill.core.status import Status

BUDGET_S = 1  # KEDA gives up after 3 seconds


def saturated_queues(project: Project, status: Status) -> Saturated:
    """The deepest are looked at first, since they ask for the most."""
    found, deadline = set(), time.monotonic() + BUDGET_S
    for queue in sorted(status.queues, key=lambda queue: -(queue.depth or 0)):
        late = 0 < queue.threshold_s < (queue.wait_s or 0)
        if not (late and queue.running and processes_needed(queue, status.supervisors) > queue.running):
            continue
        if any(action.do is Do.ADD_NO_WORKERS for action in diagnose_queue(project, queue, status).actions):
            found.add((queue.connection, queue.queue))
        if time.monotonic() > deadline:
            break
    return found

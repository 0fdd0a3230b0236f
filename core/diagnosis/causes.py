"""The causes, in the order in which they are ruled out."""

from watchbill.core.diagnosis import after_outage, capacity, traffic, workers
from watchbill.core.diagnosis.actions import Action, Do
from watchbill.core.diagnosis.case import Case, Diagnosis
from watchbill.core.diagnosis.one_value import with_fair_by
from watchbill.core.figures import count
from watchbill.core.status import QueueStatus

# Each of the later causes can be a symptom of an earlier one: stuck workers also look like too few.
_CAUSES = (
    workers.paused,
    after_outage.just_after,
    capacity.limit_binding,
    workers.no_workers,
    workers.stuck_workers,
    traffic.retry_storm,
    capacity.saturated,
    traffic.head_of_line,
    traffic.slower_jobs,
    after_outage.redis_outage,
    capacity.starved,
    capacity.under_provisioned,
)


def diagnose(case: Case) -> Diagnosis:
    queue = case.queue
    if queue.depth is None and queue.wait_s is None and not queue.overdue_s:
        return Diagnosis(cause="unknown", evidence="The queue could not be read.")
    if not (queue.depth or queue.wait_s or queue.overdue_s):
        return workers.paused(case) or Diagnosis(cause="unknown", evidence="No job is waiting.")
    for cause in _CAUSES:
        if found := cause(case):
            return with_fair_by(found, case)
    actions = [Action(do=Do.LOOK_AGAIN)]
    if queue.runtime_ms is None and not case.live:
        actions.append(Action(do=Do.RECORD_RUNTIMES))
    return with_fair_by(Diagnosis(cause="unknown", evidence=_what_is_known(queue), actions=actions), case)


def _what_is_known(queue: QueueStatus) -> str:
    pool = "The workers cannot be counted"
    if queue.processes is not None:
        pool = f"It has {count(queue.processes, 'process')}"
        pool += "" if queue.running is None else f" and {count(queue.running, 'job')} running"
    done = "" if queue.throughput is None else f", and {count(queue.throughput, 'job')} ended in the last minute"
    return f"There is too little evidence to name a cause. {pool}{done}."

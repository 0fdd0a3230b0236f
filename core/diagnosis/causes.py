"""The causes, in the order in which they are ruled out."""

from watchbill.core.diagnosis import capacity, traffic, workers
from watchbill.core.diagnosis.case import Case, Diagnosis

# Each of the later causes can be a symptom of an earlier one: stuck workers also look like too few.
_CAUSES = (
    workers.paused,
    capacity.limit_binding,
    workers.no_workers,
    workers.stuck_workers,
    traffic.retry_storm,
    traffic.head_of_line,
    capacity.saturated,
    traffic.slower_jobs,
    capacity.starved,
    capacity.under_provisioned,
)


def diagnose(case: Case) -> Diagnosis:
    queue = case.queue
    if not (queue.depth or queue.wait_s or queue.overdue_s):
        return workers.paused(case) or Diagnosis(cause="unknown", evidence="No job is waiting.", fix="")
    for cause in _CAUSES:
        if found := cause(case):
            return found
    fix = "Look again in a minute."
    if queue.runtime_ms is None and not case.live:
        fix += " Runtimes would tell more: add watchbill.install(app), or the Watchbill RQ worker class."
    return Diagnosis(cause="unknown", evidence="There is too little evidence to name a cause.", fix=fix)

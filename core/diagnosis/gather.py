"""Reading from Redis what a diagnosis looks at."""

import logging
from collections import Counter
from dataclasses import replace

from redis import RedisError

from watchbill.core.diagnosis import outages
from watchbill.core.diagnosis.actions import Action, Do
from watchbill.core.diagnosis.case import Case, Diagnosis
from watchbill.core.diagnosis.causes import diagnose
from watchbill.core.fleet.controls import Controls
from watchbill.core.masking import Masker
from watchbill.core.masking.summary import summary
from watchbill.core.metrics import Metrics
from watchbill.core.metrics.point import Point, busy
from watchbill.core.project import Project
from watchbill.core.redis.full_redis import refuses_writes
from watchbill.core.status import QueueStatus, Status
from watchbill.core.waits.waiting import WaitingJob, waiting_jobs

log = logging.getLogger("watchbill.diagnosis")

SPAN_S = 900
MAX_SPAN_S = 86400
EARLIER_S = 25 * 3600  # far enough back for the last run of a nightly job
CLASSES = 5  # by process time, and as many again by count
SAMPLE = 25  # waiting jobs, from each of several places in the queue


def diagnose_queue(project: Project, queue: QueueStatus, status: Status, masker: Masker | None = None) -> Diagnosis:
    """If the history cannot be read, goes by `status` alone: an alert must not wait for its explanation.

    With a `masker` that knows the jobs' parameters, it also looks for one customer who fills the queue.
    """
    try:
        found = diagnose(gather(project, queue, status, masker=masker))
        adds = any(action.processes for action in found.actions)
        if adds and queue.arrivals is None and refuses_writes(project.store.redis, project.store.key("metrics")):
            found.actions.insert(0, Action(do=Do.MAKE_ROOM))
        return found
    except RedisError as error:
        log.warning("The history of %r cannot be read: %s", queue.queue, error)
        return diagnose(_present(project, queue, status))


def gather(
    project: Project, queue: QueueStatus, status: Status, span: float | None = None, masker: Masker | None = None
) -> Case:
    metrics, where = Metrics(project), (queue.connection, queue.queue)
    # Far enough back to see the queue before its backlog.
    span = span or min(MAX_SPAN_S, SPAN_S + 2 * (queue.wait_s or 0))
    classes = metrics.jobs(*where, span=span)
    heaviest = sorted(classes, key=lambda job: -busy(classes[job]))
    main = dict.fromkeys([*heaviest[:CLASSES], *list(classes)[:CLASSES]])
    present = _present(project, queue, status)
    names = {*present.configured, *(state.name for state in present.supervisors)}
    pauses = Controls(project.store).pauses() if queue.paused else []
    waiting = _waiting_sample(project, queue) if len(main) > 1 or masker else []
    return replace(
        present,
        points=metrics.series(*where, span=span),
        jobs={job: metrics.series(*where, job, span=span) for job in main},
        waiting=Counter(job.job for job in waiting),
        calls=_calls(metrics, queue, waiting, masker) if masker else (),
        earlier_slowest_ms=_earlier_slowest_ms(metrics, queue, classes),
        slow_calls=metrics.slow_calls(span=120) if main else (),
        pauses=[pause for pause in pauses if any(pause.covers(name, *where) for name in names or [None])],
        outage=outages.latest(project.store, ["store", queue.connection]),
    )


def _present(project: Project, queue: QueueStatus, status: Status) -> Case:
    serving = [s for s in status.supervisors if s.connection == queue.connection and queue.queue in s.queues]
    can_run = project.connections[queue.connection].has_redis
    configured = project.config.supervisors_of(queue.connection, queue.queue) if can_run else []
    return Case(queue, supervisors=serving, configured=configured, at=status.at)


def _earlier_slowest_ms(metrics: Metrics, queue: QueueStatus, lately: dict[str, Point]) -> float | None:
    ending = {job for job, point in lately.items() if point.throughput}
    if not queue.running or (ending and ending == lately.keys()):
        return None
    earlier = metrics.jobs(queue.connection, queue.queue, span=EARLIER_S)
    unended = (earlier[job] for job in (lately or earlier).keys() - ending if job in earlier)
    return max((point.runtime_p99_ms for point in unended if point.runtime_p99_ms), default=None)


def _waiting_sample(project: Project, queue: QueueStatus) -> list[WaitingJob]:
    """From both ends and the middle. Those at the end may all be of the others, who came last."""
    last = max(0, (queue.depth or 0) - SAMPLE)
    pages = [(offset, SAMPLE) for offset in {0, last // 3, 2 * last // 3}] + [(last + SAMPLE // 2, SAMPLE // 2 + 1)]
    found = (job for page in pages for job in waiting_jobs(project, queue.connection, queue.queue, *page))
    return list({job.id: job for job in found}.values())


def _calls(metrics: Metrics, queue: QueueStatus, waiting: list[WaitingJob], masker: Masker) -> list[tuple[str, str]]:
    """Where the waiting jobs cannot be read, as on RabbitMQ, those that have just run stand for them."""
    if len(waiting) >= SAMPLE:
        return [(job.job, summary(masker, job.job, job.payload)) for job in waiting]
    if (queue.depth or 0) + (queue.held or 0) < SAMPLE:
        return []
    return [(run.job, run.arguments) for run in metrics.recent(SAMPLE, connection=queue.connection, queue=queue.queue)]

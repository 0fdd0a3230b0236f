"""Queues that should have traffic and have none: a dead producer looks healthy by every other measure."""

from watchbill.alerts.detect.findings import Findings
from watchbill.core.config.globs import matches
from watchbill.core.figures import seconds
from watchbill.core.metrics import Metrics
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus


def missing(project: Project, findings: Findings) -> None:
    expected, now = findings.config.alerts.expect_traffic, findings.status.at
    if not expected or "no_traffic" in findings.blind_kinds:
        return
    for queue in [*findings.queues(), *_never_seen(findings)]:
        patterns = matches(expected, queue.queue)
        gap = expected[patterns[-1]] if patterns else 0
        if not gap or queue.error or (gap >= 60 and queue.arrivals):
            continue
        points = Metrics(project).series(queue.connection, queue.queue, span=2 * gap + 60)
        last = max((point.at + point.seconds for point in points if point.arrivals), default=None)
        if last is None or now - last > gap:
            message = f"No job has arrived for more than {seconds(gap)}."
            fix = "Check the producer or the schedule that feeds it."
            if queue.arrivals is None and queue.processes is None and queue.wait_s is not None:
                message = f"No job has been seen to arrive for more than {seconds(gap)}, but some may pass unseen."
                fix += " A stock Celery worker's jobs are counted only with watchbill.install(app)."
            alert = findings.alert("no_traffic", message, queue, fix=fix)
            # With no arrival on record, we may only just have started to watch.
            findings.add(alert, must_last=gap if last is None else 0)


def _never_seen(findings: Findings) -> list[QueueStatus]:
    """An empty queue leaves no trace in Redis, so one that is named outright may be missing from the status."""
    if findings.status.unreachable:
        findings.blind_kinds.add("no_traffic")
        return []
    seen = {queue.queue for queue in findings.queues()}
    return [
        QueueStatus(connection=next(iter(findings.config.connections)), queue=name, depth=0)
        for name in findings.config.alerts.expect_traffic
        if name not in seen and not set(name) & set("*?[")
    ]

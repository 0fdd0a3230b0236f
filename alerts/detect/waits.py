"""Jobs that have waited too long, or soon will."""

import math

from watchbill.alerts.alert import short_name
from watchbill.alerts.detect.findings import Findings
from watchbill.alerts.words import error_line
from watchbill.core.figures import seconds
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus, Status, backlog_in_words, wait_in_words

# Queues that cross within this many seconds of each other share a message.
TOGETHER = 1.5


def breached(queue: QueueStatus) -> bool:
    return 0 < queue.threshold_s < (queue.wait_s or 0)


def headroom(status: Status) -> float:
    """The least time in which another queue could cross its threshold."""
    healthy = (queue for queue in status.queues if queue.threshold_s and not breached(queue))
    return min((queue.threshold_s - (queue.wait_s or 0) for queue in healthy), default=math.inf)


def unknown(_: Project, findings: Findings) -> None:
    for queue in findings.queues():
        if queue.error or queue.wait_s is None:
            kinds = ("long_wait", "overdue", "predicted_wait", "budget_spent", "failure_jump", "no_traffic")
            findings.unknown.update((kind, queue.connection, short_name(queue.queue)) for kind in kinds)
        if queue.error:
            message = f"The queue cannot be read: {error_line(queue.error)}"
            fix = "Delete or rename that key, or give the queue another name. The other queues are not affected."
            if queue.error.startswith("RabbitMQ"):
                fix = "Give the user permissions on the queue, or bring its node back. Other queues are not affected."
            findings.add(findings.alert("wait_unknown", message, queue, fix=fix, severity="critical"))
        elif queue.wait_s is None and queue.threshold_s:
            message = "The oldest job's wait cannot be measured, so it may be past its threshold."
            alert = findings.alert(
                "wait_unknown", message, queue, fix="`watchbill status` says what could not be read."
            )
            findings.add(alert, must_last=queue.threshold_s)


def long(_: Project, findings: Findings) -> None:
    for queue in findings.queues():
        where, wait, threshold = (queue.connection, short_name(queue.queue)), queue.wait_s or 0, queue.threshold_s
        if not threshold:
            findings.void.update((kind, *where) for kind in ("long_wait", "overdue", "predicted_wait"))
        elif breached(queue):
            message = f"The oldest job has waited {wait_in_words(queue)}; the threshold is {seconds(threshold)}."
            message = f"{message} {backlog_in_words(queue)}".rstrip()
            findings.add(findings.alert("long_wait", message, queue, since=findings.status.at - wait + threshold))
            findings.void.update((kind, *where) for kind in ("overdue", "predicted_wait"))
        else:
            if wait > threshold / 2:
                findings.near.add(("long_wait", *where))
            findings.more_coming |= wait > max(threshold - TOGETHER, 0)


def overdue(_: Project, findings: Findings) -> None:
    limit = findings.config.alerts.overdue
    for queue in findings.queues():
        late = queue.overdue_s or 0
        if 0 < limit < late and queue.threshold_s and not breached(queue):
            message = f"A held or scheduled job was due {seconds(late)} ago, and nothing has released it."
            fix = "Start a worker that releases held jobs, or RQ's scheduler. `watchbill release` hands them back."
            findings.add(findings.alert("overdue", message, queue, fix=fix, since=findings.status.at - late + limit))


def seconds_to_breach(queue: QueueStatus) -> float | None:
    """Each second the head of the line ages by a second, and moves on by throughput / arrivals of one."""
    if not (queue.depth and queue.wait_s and queue.arrivals) or queue.throughput is None:
        return None
    growth = 1 - queue.throughput / queue.arrivals
    # Every burst starts with a small wait that is rising, so that alone is no evidence.
    if growth <= 0 or not queue.threshold_s / 5 <= queue.wait_s <= queue.threshold_s:
        return None
    return (queue.threshold_s - queue.wait_s) / growth


def predicted(_: Project, findings: Findings) -> None:
    if not (horizon := findings.config.alerts.predict):
        return
    for queue in findings.queues():
        left = seconds_to_breach(queue)
        if left is not None and left <= horizon:
            message = (
                f"The oldest job has waited {wait_in_words(queue)}. At the present rates "
                f"the wait will cross its threshold of {seconds(queue.threshold_s)} in about {seconds(left)}."
            )
            findings.add(findings.alert("predicted_wait", message, queue))

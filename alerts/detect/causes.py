"""Adding the diagnosis and its chart to alerts. A fault in either never stops an alert."""

import logging
import time
from collections.abc import Iterable
from importlib.util import find_spec

from watchbill.alerts.alert import Alert
from watchbill.alerts.words import error_line
from watchbill.core.metrics import Metrics
from watchbill.core.project import Project
from watchbill.core.status import Status

log = logging.getLogger("watchbill.alerts")

DIAGNOSED_KINDS = ("long_wait", "predicted_wait")
CHART_SPAN = 900


def add_diagnoses(project: Project, status: Status, alerts: Iterable[Alert], budget: float) -> None:
    """Diagnose for up to `budget` seconds; when very many queues fail at once, the rest are `unknown`."""
    queues = {(queue.connection, queue.queue): queue for queue in status.queues}
    deadline = None
    for alert in alerts:
        if alert.kind not in DIAGNOSED_KINDS or alert.diagnosis is not None:
            continue
        alert.diagnosis = "unknown"
        if deadline is not None and time.monotonic() > deadline:
            continue
        try:
            # Imported here, so that a healthy fleet never pays for it.
            from watchbill.adapters.loading.signatures import masker_for
            from watchbill.core.diagnosis import diagnose_queue

            deadline = deadline or time.monotonic() + budget
            queue = queues[alert.connection or "", alert.queue or ""]
            found = diagnose_queue(project, queue, status, masker_for(project.config))
            alert.diagnosis, alert.evidence, alert.fix = found.cause, found.evidence, found.fix
        except Exception as error:
            log.warning("Could not diagnose %r: %s: %s", alert.subject, type(error).__name__, error_line(error))


def chart(project: Project, alert: Alert) -> bytes | None:
    """A PNG of the queue's recent series, if it has any."""
    # Pillow comes with the charts extra. Without it the alert goes without its picture.
    if alert.connection is None or alert.queue is None or not find_spec("PIL"):
        return None
    from watchbill.core.diagnosis.chart import png

    points = Metrics(project).series(alert.connection, alert.queue, span=CHART_SPAN)
    return png(points, alert.wait_exact) if points else None

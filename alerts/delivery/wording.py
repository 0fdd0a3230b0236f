"""A notification as plain text. Only an all-clear has the word "resolved", so that filters can rely on it."""

import html
from typing import NamedTuple

from watchbill.alerts.alert import Alert
from watchbill.alerts.incidents.state import Notification
from watchbill.core.figures import one_line, seconds, stamp

MAX_DETAILED = 5  # with more alerts than this, each gets one line
MAX_BRIEF = 800
MAX_URL = 1000
LATE = 120

_LEADS = {"reminder": "Still firing: ", "resolved": "Resolved: "}


class Paragraph(NamedTuple):
    text: str
    url: str | None = None


def headline(notification: Notification) -> str:
    alerts, first = notification.alerts, notification.alerts[0]
    if len(alerts) == 1:
        what = f"{first.title}: {first.subject}"
    elif all(alert.title == first.title for alert in alerts):
        what = f"{first.title}: {len(alerts)} alerts"
    else:
        what = f"{len(alerts)} alerts"
    where = f"[{notification.environment}] " if notification.environment else ""
    return one_line(f"{where}{_LEADS.get(notification.event, '')}{what}")


def paragraphs(notification: Notification, now: float) -> list[Paragraph]:
    if notification.event == "resolved":
        found = [Paragraph(_over(alert), alert.url) for alert in notification.alerts]
    elif len(notification.alerts) > MAX_DETAILED:
        found = [Paragraph(_brief(alert), alert.url) for alert in notification.alerts]
    else:
        found = [Paragraph(_detailed(alert), alert.url) for alert in notification.alerts]
    if now - notification.at > LATE:
        found.append(Paragraph(f"This message was delayed; it dates from {stamp(notification.at)}."))
    return found


def brief_size(alert: Alert) -> int:
    """The most room that one line about this alert can take, escaped, with its link and its diagnosis."""
    return len(html.escape(_brief(alert) + (alert.url or "")[:MAX_URL], quote=False)) + 50


def _brief(alert: Alert) -> str:
    details = "; ".join(filter(None, [alert.figures, alert.diagnosis]))
    return one_line(f"{alert.subject}: {alert.title}. {alert.message} {details}")[:MAX_BRIEF].rstrip()


def _detailed(alert: Alert) -> str:
    lines = [
        f"{alert.subject}: {alert.title} ({alert.severity}, since {stamp(alert.since)})",
        alert.message,
        alert.figures and f"Now: {alert.figures}.",
        alert.diagnosis and f"Diagnosis: {alert.diagnosis}. {alert.evidence or ''}".rstrip(),
        alert.fix and f"Fix: {alert.fix}",
    ]
    return "\n".join(one_line(line) for line in lines if line)


def _over(alert: Alert) -> str:
    lasted = "" if alert.ended_at is None else f" after {_exactly(max(alert.ended_at - alert.since, 0))}"
    was = "was" if alert.wait_exact else "was at least"
    peak = "is unknown" if alert.peak_wait_s is None else f"{was} {_exactly(alert.peak_wait_s)}"
    over = one_line(f"{alert.subject}: {alert.title}")[:MAX_BRIEF] + f", resolved{lasted}."
    return over if alert.kind == "missed_run" else f"{over} The peak wait {peak}."


def _exactly(span: float) -> str:
    """To the second, for whoever writes the incident up."""
    minutes, rest = divmod(round(span), 60)
    if not 2 <= minutes < 120:
        return seconds(span)
    return f"{minutes} min {rest} s" if rest else f"{minutes} min"

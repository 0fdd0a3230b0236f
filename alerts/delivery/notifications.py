"""From changes in incidents to notifications: who is told what, in which thread, in how many messages."""

from collections import defaultdict
from collections.abc import Iterator

from watchbill.alerts.delivery.wording import brief_size
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.incidents.state import Incident, Notification, State
from watchbill.alerts.incidents.transitions import Changes

# Slack refuses blocks of about 12,000 characters in all, though it documents no such limit.
PAGE_SIZE = 9000

_Batch = tuple[str, str, str | None]  # destination, event, thread


def compose(state: State, changes: Changes, routes: Routes, environment: str | None) -> list[Notification]:
    """Also notes on each incident who has now been told."""
    batches: dict[_Batch, list[Incident]] = defaultdict(list)
    for event, incidents in (("resolved", changes.resolved), ("reminder", changes.reminders)):
        for incident in incidents:
            # Also where this checker cannot deliver: the one that announced it there will.
            for name, first in incident.told.items():
                if not incident.alert.muted:
                    batches[name, event, first if routes.may_thread(name) else None].append(incident)
    # Going by who has not been told also covers a mute that has ended and a channel that is new.
    for incident in changes.firing:
        for destination in routes.of(incident.alert):
            if destination.name not in incident.told:
                batches[destination.name, "firing", None].append(incident)

    notifications = []
    for (name, event, thread), incidents in batches.items():
        for page in _pages(incidents):
            alerts = [incident.alert for incident in page]
            notification = Notification(
                destination=name, event=event, at=state.at, environment=environment, alerts=alerts, thread=thread
            )
            notifications.append(notification)
            for incident in page:
                incident.note_told(name, notification.id, state.at)
    return notifications + _edits(state, notifications)


def _pages(incidents: list[Incident]) -> Iterator[list[Incident]]:
    page, size = list[Incident](), 0
    for incident in sorted(incidents, key=lambda each: (each.alert.severity != "critical", each.alert.since)):
        needed = brief_size(incident.alert)
        if page and size + needed > PAGE_SIZE:
            yield page
            page, size = [], 0
        page.append(incident)
        size += needed
    yield page


def _edits(state: State, notifications: list[Notification]) -> list[Notification]:
    """A first message is rewritten once everything in it is over."""
    edits = []
    for notification in notifications:
        if notification.event == "resolved" and notification.thread:
            told = [each for each in state.incidents.values() if notification.thread in each.told.values()]
            if not any(each.is_open for each in told):
                edits.append(notification.model_copy(update={"id": f"{notification.id}-edit", "event": "edit"}))
                edits[-1].alerts = [each.alert for each in told]
    return edits

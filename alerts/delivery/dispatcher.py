"""Sending one destination's notifications, in order. Each is kept until it arrives, or twice gets no answer."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from redis import RedisError

from watchbill.alerts.delivery.other_services import OtherServices
from watchbill.alerts.delivery.protocol import (
    DeadDestinationError,
    DeliveryError,
    RefusedNotificationError,
    Sender,
    UnansweredError,
)
from watchbill.alerts.delivery.proxies import spare_loopback
from watchbill.alerts.detect.causes import chart
from watchbill.alerts.incidents.routes import Destination
from watchbill.alerts.incidents.state import Notification, Outcome, State, Thread
from watchbill.alerts.incidents.store import Outbox
from watchbill.alerts.words import error_line
from watchbill.core.project import Project

log = logging.getLogger("watchbill.alerts")

SPACING = 1.0  # Slack takes about one message a second in a channel
MAX_BACKOFF = 15
DEAD_PAUSE = 60
# Seconds to wait for an answer: as a rule, and once the destination has been slow.
SHORT_WAIT, LONG_WAIT = 15, 45
MAX_UNANSWERED = 2
_SPARE = 5  # of a turn at an outbox, after the wait for an answer


def sender_for(destination: Destination, project: Project) -> Sender:
    if destination.way == "apprise":
        return OtherServices(destination.address)
    # Imported here, so that commands which send nothing start without slack_sdk.
    from watchbill.alerts.delivery.slack import Bot, Webhook

    spare_loopback()
    slack = project.config.alerts.slack
    if destination.way == "bot" and slack and slack.token:
        return Bot(slack.token, destination.address, slack.api_url, partial(chart, project))
    return Webhook(destination.address)


class Dispatcher:
    def __init__(self, destination: Destination, project: Project) -> None:
        self.name = destination.name
        self.error: DeliveryError | None = None  # of the last attempt
        self._sender = sender_for(destination, project)
        self._failures = 0
        self._not_before = 0.0
        self._slow = False
        self._arrived: dict[str, Thread | None] = {}  # sent, but the store went away before we could say so

    def deliver_next(self, outboxes: Sequence[Outbox]) -> float | None:
        """Try one notification. Returns the seconds until it is worth calling again, or None if nothing waits."""
        if (left := self._not_before - time.monotonic()) > 0:
            return left
        for outbox in outboxes:
            try:
                wait = SHORT_WAIT
                claimed = outbox.claim(self.name, wait + _SPARE)
                if isinstance(claimed, Notification) and (claimed.unanswered or self._slow):
                    wait = LONG_WAIT
                    claimed = outbox.claim(self.name, wait + _SPARE)
                if isinstance(claimed, Notification):
                    return self._deliver(claimed, outbox, wait)
            except RedisError:
                return SPACING  # The outage has an alert of its own.
            if claimed is not None:
                return min(claimed, SPACING)
        return None

    def _deliver(self, notification: Notification, outbox: Outbox, wait: float) -> float:
        if notification.id not in self._arrived:
            thread = outbox.thread(notification.thread) if notification.thread else None
            began = time.monotonic()
            try:
                self._arrived[notification.id] = self._sender.send(notification, thread, wait)
            except UnansweredError as error:
                # A gateway that gives up at once has passed nothing on.
                notification.unanswered += time.monotonic() - began >= min(wait, SHORT_WAIT / 5)
                if notification.unanswered < MAX_UNANSWERED:
                    return self._postpone(notification, outbox, error)
                log.error("%s did not answer a message that was sent twice. It may not have arrived.", self.name)
                self._arrived[notification.id] = None
                outbox.update(partial(_remind_early, notification))
            except RefusedNotificationError as error:
                log.error("Dropped a message that %s refused, so that later ones can be sent: %s", self.name, error)
                self._arrived[notification.id] = None
                if notification.event != "edit":
                    outbox.update(partial(_remind_early, notification))
            except DeliveryError as error:
                return self._postpone(notification, outbox, error)
            else:
                if self.error:
                    log.info("Alerts reach %s again.", self.name)
            self._slow = time.monotonic() - began > SHORT_WAIT / 2
            self.error, self._failures, self._not_before = None, 0, time.monotonic() + SPACING
        if begun := self._arrived[notification.id]:
            outbox.keep_thread(begun)
        outbox.settle(notification, SPACING)
        del self._arrived[notification.id]
        if begun:
            self._illustrate(begun)
        return 0

    def _postpone(self, notification: Notification, outbox: Outbox, error: DeliveryError) -> float:
        dead = isinstance(error, DeadDestinationError)
        if str(error) != str(self.error) or self._failures % 30 == 0:
            level = logging.ERROR if dead else logging.WARNING
            log.log(level, "Could not deliver an alert to %s: %s. It is kept, to be tried again.", self.name, error)
        self.error, self._failures = error, self._failures + 1
        # Only what Slack asks for binds the fleet, so that a restart with a corrected config sends at once.
        pause = max(error.retry_after, SPACING)
        self._not_before = time.monotonic() + pause
        outbox.settle(notification, pause, str(error))
        if dead:
            return DEAD_PAUSE
        return error.retry_after or min(2.0 ** min(self._failures - 1, 10), MAX_BACKOFF)

    def _illustrate(self, thread: Thread) -> None:
        try:
            self._sender.illustrate(thread)
        except Exception as error:  # The alert has arrived, and a chart is not worth holding up the next.
            log.warning("The alert went to %s without its chart: %s", self.name, error_line(error))


def _remind_early(notification: Notification, state: State) -> Outcome:
    for alert in notification.alerts:
        if incident := state.incidents.get(alert.key):
            incident.unconfirmed = True
    return Outcome([], [], state.at)

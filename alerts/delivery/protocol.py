"""The interface and errors of a sender. dispatcher.py sends alerts, through slack.py or other_services.py."""

from typing import Protocol

from watchbill.alerts.incidents.state import Notification, Thread
from watchbill.core.errors import WatchbillError


class DeliveryError(WatchbillError):
    """The notification did not arrive, and may if it is tried again. The message holds no address or token."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnansweredError(DeliveryError):
    """The notification was sent and no answer came in time, so it may well have arrived."""


class DeadDestinationError(DeliveryError):
    """Nothing will arrive until someone fixes the webhook, token or channel."""


class RefusedNotificationError(DeliveryError):
    """This notification will never be accepted, though others may."""


class Sender(Protocol):
    def send(self, notification: Notification, thread: Thread | None, timeout: float) -> Thread | None:
        """Deliver the notification, in `thread` if there is one. Returns the thread that it began, if it began one."""

    def illustrate(self, thread: Thread) -> None:
        """Add a chart to a thread that has just begun."""

"""Mail, SMS and pagers, through apprise."""

import logging
import time

from watchbill.alerts.delivery.protocol import DeliveryError, UnansweredError
from watchbill.alerts.delivery.wording import headline, paragraphs
from watchbill.alerts.incidents.state import Notification, Thread
from watchbill.core.errors import ConfigError


class OtherServices:
    def __init__(self, url: str) -> None:
        try:
            import apprise
        except ImportError:
            raise ConfigError("[[alerts.apprise]] needs the extra: pip install 'watchbill[apprise]'") from None
        logging.getLogger("apprise").disabled = True  # Its messages quote addresses, which hold secrets.
        self._client = apprise.Apprise()
        if not self._client.add(url):
            raise ConfigError("apprise does not understand the url of an [[alerts.apprise]] entry.")

    def send(self, notification: Notification, thread: Thread | None, timeout: float) -> None:
        from apprise import NotifyFormat, NotifyType

        parts = paragraphs(notification, notification.tried_at or notification.at)
        body = "\n\n".join(f"{text}\n{url}" if url else text for text, url in parts)
        tone = NotifyType.FAILURE if notification.alerts[0].severity == "critical" else NotifyType.WARNING
        tone = NotifyType.SUCCESS if notification.event == "resolved" else tone
        for service in self._client:
            service.socket_read_timeout = timeout
        began = time.monotonic()
        if not self._client.notify(
            body=body, title=headline(notification), notify_type=tone, body_format=NotifyFormat.TEXT
        ):
            # apprise gives no reason, and gives up on connecting much sooner.
            if time.monotonic() - began >= timeout:
                raise UnansweredError(f"no answer in {timeout:g} s")
            raise DeliveryError("apprise could not deliver it; try the url with the `apprise -vv` command")

    def illustrate(self, thread: Thread) -> None:
        """Only Slack has threads."""

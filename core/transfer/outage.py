"""One loop's view of a broker that may be away."""

import logging
import time

from watchbill.core.transport.broker import Broker

log = logging.getLogger("watchbill.broker")


class BrokerOutage:
    """Logs an outage's start and its end once each. `purpose` completes "Cannot ... the broker"."""

    def __init__(self, broker: Broker, purpose: str) -> None:
        self._broker, self._purpose = broker, purpose
        self._since: float | None = None

    def pause(self, error: Exception) -> float:
        """Note a failure. Returns the seconds until the next try."""
        now = time.monotonic()
        if self._since is None:
            self._since = now
            log.warning("Cannot %s the broker; retrying. %s", self._purpose, error)
        return min(0.1 + (now - self._since) / 4, 1)

    def ended(self) -> None:
        if self._since is not None:
            log.info("Can %s %s again after %.1f s", self._purpose, self._broker, time.monotonic() - self._since)
            self._since = None

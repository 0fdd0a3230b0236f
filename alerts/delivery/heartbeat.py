"""Telling an outside monitor that checks are being made."""

import logging
from http.client import HTTPException
from urllib.request import urlopen

from watchbill.alerts.delivery.proxies import spare_loopback

log = logging.getLogger("watchbill.alerts")

TIMEOUT = 10


class Heartbeat:
    def __init__(self, url: str) -> None:
        self._url = url
        self._failing = False
        spare_loopback()

    def beat(self) -> None:
        try:
            urlopen(self._url, timeout=TIMEOUT).close()
        except (OSError, HTTPException, ValueError) as error:
            if not self._failing:
                # The address is a secret, and an error's text may quote it.
                log.warning("Could not call heartbeat_url: %s", getattr(error, "code", type(error).__name__))
            self._failing = True
        else:
            self._failing = False

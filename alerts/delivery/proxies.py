"""Proxies from the environment apply to alerts, except on loopback, which no proxy could reach for us."""

import urllib.request
from typing import Any
from urllib.parse import urlsplit

from watchbill.core.config.connections import is_loopback


class _ProxyUnlessLoopback(urllib.request.ProxyHandler):
    def proxy_open(self, req: urllib.request.Request, proxy: str, type: str) -> Any:
        return None if is_loopback(urlsplit(req.full_url).hostname or "") else super().proxy_open(req, proxy, type)


def spare_loopback() -> None:
    """slack_sdk takes no opener and calls `urlopen`, so this has to be set for the process."""
    urllib.request.install_opener(urllib.request.build_opener(_ProxyUnlessLoopback))

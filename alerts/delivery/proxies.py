"""Proxies from the environment apply to alerts, except on loopback, which no proxy could reach for us."""

import ipaddress
import urllib.request
from typing import Any
from urllib.parse import urlsplit


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _ProxyUnlessLoopback(urllib.request.ProxyHandler):
    def proxy_open(self, req: urllib.request.Request, proxy: str, type: str) -> Any:
        return None if _is_loopback(req.full_url) else super().proxy_open(req, proxy, type)


def spare_loopback() -> None:
    """slack_sdk takes no opener and calls `urlopen`, so this has to be set for the process."""
    urllib.request.install_opener(urllib.request.build_opener(_ProxyUnlessLoopback))

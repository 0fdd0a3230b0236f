"""Who may use `watchbill dashboard`: loopback under its own name, or a password."""

import hmac
import ipaddress
import threading
import time
from base64 import b64decode
from collections import Counter, deque
from http import HTTPStatus
from urllib.parse import urlsplit

from watchbill.core.config.connections import is_loopback
from watchbill.dashboard.http.messages import Refusal, Request

GUESSES_A_MINUTE = 20
# What tells visitors apart behind a proxy can be forged. Past this many through one address, only known ones are heard.
GUESSES_THROUGH_A_PROXY = 100
KNOWN_VISITORS = 100
_INTERNAL = ["127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "::1/128", "fc00::/7"]
_PROXY_NETWORKS = [ipaddress.ip_network(each) for each in _INTERNAL]


def _may_be_proxy(address: str) -> bool:
    try:
        return any(ipaddress.ip_address(address) in network for network in _PROXY_NETWORKS)
    except ValueError:
        return False


def _visitor(request: Request, user: str) -> tuple[str, ...]:
    """Whose wrong passwords count together."""
    if not _may_be_proxy(request.client):
        return (request.client,)
    if forwarded := request.headers.get("x-forwarded-for"):
        # Each proxy appends the address that it heard from. Whatever comes before an outside one is the client's word.
        hops = [hop.strip() for hop in forwarded.split(",")]
        address = next((hop for hop in reversed(hops) if not _may_be_proxy(hop)), hops[0])
        return request.client, address[:64]
    return request.client, user[:256], request.headers.get("user-agent", "")[:256]


class SignIn:
    def __init__(self, password: str | None, public_url: str | None, *, check_host: bool) -> None:
        self._password = password
        self._public_host = urlsplit(public_url).hostname if public_url else None
        self._check_host = check_host
        self._lock = threading.Lock()
        self._guesses = Counter[tuple[str, ...] | str]()  # by visitor, and by the address that connected
        self._known = deque[tuple[str, ...]](maxlen=KNOWN_VISITORS)
        self._counted_since = time.monotonic()

    def admit(self, request: Request) -> str | None:
        """The name that the user logged in with, if any. Raises a Refusal to keep one out."""
        # Any web page can point a name of its own at 127.0.0.1 and then read what answers there.
        if self._check_host and not self._knows(request.headers.get("host", "")):
            raise Refusal(HTTPStatus.FORBIDDEN, "Unknown Host header. Use localhost, or set [dashboard] url.")
        if not self._password or request.path == "/healthz":
            return None
        return self._log_in(request, self._password)

    def _knows(self, header: str) -> bool:
        try:
            parts = urlsplit(f"//{header}")
        except ValueError:
            return False
        host = parts.hostname if parts.netloc == header and "@" not in header else None
        return host is not None and (is_loopback(host) or host == self._public_host)

    def _log_in(self, request: Request, password: str) -> str:
        user, given = _credentials(request.headers.get("authorization", ""))
        visitor = _visitor(request, user)
        with self._lock:
            if time.monotonic() - self._counted_since > 60:
                self._guesses, self._counted_since = Counter(), time.monotonic()
            flooded = self._guesses[request.client] >= GUESSES_THROUGH_A_PROXY and visitor not in self._known
            if given and (flooded or self._guesses[visitor] >= GUESSES_A_MINUTE):
                raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "Too many wrong passwords.", {"Retry-After": "60"})
            if hmac.compare_digest(given, password.encode()):
                if visitor not in self._known:
                    self._known.append(visitor)
                return user
            if given:
                self._guesses.update([visitor, request.client])
        challenge = {"WWW-Authenticate": 'Basic realm="Watchbill", charset="UTF-8"'}
        raise Refusal(HTTPStatus.UNAUTHORIZED, "Log in with your own name and the dashboard's password.", challenge)


def _credentials(header: str) -> tuple[str, bytes]:
    scheme, _, encoded = header.partition(" ")
    try:
        user, _, password = b64decode(encoded if scheme.lower() == "basic" else "").partition(b":")
    except ValueError:
        return "", b""
    return user.decode(errors="replace"), password

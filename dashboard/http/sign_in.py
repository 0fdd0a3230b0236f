"""Who may use `watchbill dashboard`: loopback under its own name, or a password."""

import hmac
import ipaddress
import threading
import time
from base64 import b64decode
from collections import Counter
from http import HTTPStatus
from urllib.parse import urlsplit

from watchbill.dashboard.http.messages import Refusal, Request

GUESSES_A_MINUTE = 20


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class SignIn:
    def __init__(self, password: str | None, public_url: str | None, *, check_host: bool) -> None:
        self._password = password
        self._public_host = urlsplit(public_url).hostname if public_url else None
        self._check_host = check_host
        self._lock = threading.Lock()
        self._guesses = Counter[str]()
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
        with self._lock:
            if time.monotonic() - self._counted_since > 60:
                self._guesses, self._counted_since = Counter(), time.monotonic()
            if self._guesses[request.client] >= GUESSES_A_MINUTE:
                raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "Too many wrong passwords.", {"Retry-After": "60"})
            if hmac.compare_digest(given, password.encode()):
                return user
            if given:
                self._guesses[request.client] += 1
        challenge = {"WWW-Authenticate": 'Basic realm="Watchbill", charset="UTF-8"'}
        raise Refusal(HTTPStatus.UNAUTHORIZED, "Log in with your own name and the dashboard's password.", challenge)


def _credentials(header: str) -> tuple[str, bytes]:
    scheme, _, encoded = header.partition(" ")
    try:
        user, _, password = b64decode(encoded if scheme.lower() == "basic" else "").partition(b":")
    except ValueError:
        return "", b""
    return user.decode(errors="replace"), password

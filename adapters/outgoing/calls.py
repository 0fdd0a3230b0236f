"""The clock of one HTTP call, from its first connection to the end of its body, redirects and retries included."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import urlsplit

from watchbill.core.config.jobs import Outgoing

log = logging.getLogger("watchbill")

OnSlow = Callable[[str, str, float], None]
MAX_PATH = 200
USUAL_PORTS = {"http": 80, "https": 443}

# The call whose client is running now. The socket wrappers read their time limit from it.
active: ContextVar["Call | None"] = ContextVar("watchbill_outgoing_call", default=None)


class Watch:
    """One run of a job."""

    def __init__(self, settings: Outgoing, on_slow: OnSlow) -> None:
        self.settings = settings
        self.on_slow = on_slow
        self.unfinished: set[Call] = set()
        self.ended = False

    def end(self) -> None:
        for call in list(self.unfinished):
            call.finish()
        self.ended = True


def host_and_path(url: str) -> tuple[str, str]:
    """What may be stored of a URL: no credentials, query, fragment or `;parameters`."""
    parts = urlsplit(url)
    host = parts.hostname or "unknown"
    if ":" in host:
        host = f"[{host}]"
    if parts.port not in (None, USUAL_PORTS.get(parts.scheme)):
        host = f"{host}:{parts.port}"
    return host, parts.path.partition(";")[0][:MAX_PATH] or "/"


class Call:
    """Only time spent inside the client counts, so a job may take its time over a streamed body."""

    def __init__(self, watch: Watch, url: Callable[[], object]) -> None:
        self.settings = watch.settings
        self.limited = False  # whether the default total timeout applies
        self._watch = watch
        self._url = url
        self._spent = 0.0
        self._since: float | None = None
        self._open_bodies = 0
        watch.unfinished.add(self)

    @property
    def seconds(self) -> float:
        since = self._since
        return self._spent + (0 if since is None else time.monotonic() - since)

    @property
    def remaining(self) -> float:
        return self.settings.timeout - self.seconds

    @property
    def expiry_message(self) -> str:
        return f"The call set no timeout and passed Watchbill's [outgoing] timeout of {self.settings.timeout:g} s"

    @contextmanager
    def running(self) -> Iterator[None]:
        """The client is at work. It may be entered again from inside, as layers of a client call each other."""
        if self._since is not None:
            yield
            return
        self._since = time.monotonic()
        token = active.set(self)
        try:
            yield
        finally:
            active.reset(token)
            self._spent, self._since = self.seconds, None
            self._finish_if_idle()

    def body_opened(self) -> None:
        self._open_bodies += 1

    def body_closed(self) -> None:
        self._open_bodies -= 1
        self._finish_if_idle()

    def _finish_if_idle(self) -> None:
        if self._since is None and self._open_bodies <= 0:
            self.finish()

    def finish(self) -> None:
        try:
            self._watch.unfinished.remove(self)  # atomic, so only one thread reports
        except KeyError:
            return
        if self.seconds > self.settings.slow and not self._watch.ended:
            try:
                self._watch.on_slow(*host_and_path(str(self._url())), self.seconds)
            except Exception as error:  # its text could quote the URL
                log.warning("A slow outgoing call was not recorded: %s", type(error).__name__)

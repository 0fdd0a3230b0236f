"""urllib3, and requests on top of it.

Their read timeout starts again with each byte, so the total is held by shortening it before each socket operation.
"""

import http.client
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from watchbill.adapters.loading.patching import Args, Kwargs, wrap
from watchbill.adapters.outgoing.calls import Call, active
from watchbill.adapters.outgoing.jobs import new_call

log = logging.getLogger("watchbill")

TIMEOUT_POSITION = 7  # among the arguments of HTTPConnectionPool.urlopen


def patch_requests(requests: Any) -> None:
    wrap(requests.Session, "send", _session_send)


def patch_urllib3(urllib3: Any) -> None:
    wrap(urllib3.PoolManager, "urlopen", _manager_urlopen)
    wrap(urllib3.HTTPConnectionPool, "urlopen", _pool_urlopen)
    wrap(urllib3.connection.HTTPConnection, "send", _connection_send)
    wrap(http.client.HTTPResponse, "__init__", _response_init)


def _argument(args: Args, kwargs: Kwargs, position: int, name: str, default: Any = None) -> Any:
    return args[position] if len(args) > position else kwargs.get(name, default)


def _within_call(url: Callable[[], object]) -> AbstractContextManager[None]:
    """The outermost layer starts the call; inner layers, redirects and retries join it."""
    call = active.get() or new_call(url)
    return call.running() if call else nullcontext()


def _session_send(send: Any, _: object, args: Args, kwargs: Kwargs) -> Any:
    with _within_call(lambda: _argument(args, kwargs, 0, "request").url):
        return send(*args, **kwargs)


def _manager_urlopen(urlopen: Any, _: object, args: Args, kwargs: Kwargs) -> Any:
    with _within_call(lambda: _argument(args, kwargs, 1, "url")):
        return urlopen(*args, **kwargs)


def _pool_urlopen(urlopen: Any, pool: Any, args: Args, kwargs: Kwargs) -> Any:
    def url() -> str:
        target = _argument(args, kwargs, 1, "url")
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        return f"{pool.scheme}://{host}:{pool.port or ''}{target}" if target.startswith("/") else str(target)

    with _within_call(url):
        call = active.get()
        if call is None:
            return urlopen(*args, **kwargs)
        try:
            timeout, limited = _with_defaults(call, pool, _argument(args, kwargs, TIMEOUT_POSITION, "timeout", ...))
        except Exception as error:  # most likely a bad timeout, which urllib3 reports better
            log.debug("No default timeouts for this call: %s", type(error).__name__)
            return urlopen(*args, **kwargs)
        if limited and call.remaining <= 0:
            from urllib3.exceptions import ReadTimeoutError

            raise ReadTimeoutError(pool, "", call.expiry_message)
        if len(args) > TIMEOUT_POSITION:
            args = (*args[:TIMEOUT_POSITION], timeout, *args[TIMEOUT_POSITION + 1 :])
        else:
            kwargs = {**kwargs, "timeout": timeout}
        outer, call.limited = call.limited, limited
        try:
            return urlopen(*args, **kwargs)
        finally:
            call.limited = outer


def _with_defaults(call: Call, pool: Any, given: Any) -> tuple[Any, bool]:
    """The timeout to use, and whether the total applies. The read timeout stays unset, so a retry is limited too."""
    from urllib3 import Timeout

    timeout = pool.timeout if given is ... or given is Timeout.DEFAULT_TIMEOUT else given
    if not isinstance(timeout, Timeout):
        timeout = Timeout.from_float(timeout)
    if timeout.total is not None:
        return timeout, False
    connect, read = map(Timeout.resolve_default_timeout, (timeout.connect_timeout, timeout.read_timeout))
    if connect is None:
        connect = call.settings.connect_timeout
    if read is None:
        connect = max(min(connect, call.remaining), 0.001)
    return Timeout(connect=connect, read=read), read is None


@contextmanager
def _time_left(call: Call, sock: Any) -> Iterator[None]:
    remaining = call.remaining
    if remaining <= 0:
        raise TimeoutError(call.expiry_message)
    # pyOpenSSL's socket cannot say. urllib3 sets the timeout again before each request.
    before = sock.gettimeout() if hasattr(sock, "gettimeout") else None
    sock.settimeout(remaining)
    try:
        yield
    except TimeoutError:
        raise TimeoutError(call.expiry_message) from None
    finally:
        with suppress(OSError):  # closed meanwhile
            sock.settimeout(before)


def _connection_send(send: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    call = active.get()
    # The send that has to connect first carries only headers, under the connect timeout.
    if call is None or not call.limited or connection.sock is None:
        return send(*args, **kwargs)
    with _time_left(call, connection.sock):
        return send(*args, **kwargs)


class _TimedReader(socket.SocketIO):
    """The raw file under a response: the status line, headers and body all come through it."""

    call: Call
    limited: bool
    _sock: Any

    def readinto(self, buffer: Any) -> int | None:
        with self.call.running(), _time_left(self.call, self._sock) if self.limited else nullcontext():
            return super().readinto(buffer)

    def close(self) -> None:
        was_open = not self.closed
        super().close()
        if was_open:
            self.call.body_closed()


def _response_init(init: Any, response: Any, args: Args, kwargs: Kwargs) -> None:
    init(*args, **kwargs)
    call = active.get()
    raw: Any = getattr(getattr(response, "fp", None), "raw", None)
    # Changed in place, since some clients reach through it for the socket. A mock has no such file.
    if call and type(raw) is socket.SocketIO:
        vars(raw).update(call=call, limited=call.limited)
        raw.__class__ = _TimedReader
        call.body_opened()

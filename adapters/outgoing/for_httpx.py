"""httpx, sync and async.

Its timeouts start again with each byte, so the total is held by shortening them in httpcore's socket classes.
"""

import inspect
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from watchbill.adapters.loading.patching import Args, Kwargs, wrap
from watchbill.adapters.outgoing.calls import Call, active
from watchbill.adapters.outgoing.jobs import new_call

log = logging.getLogger("watchbill")


def patch_httpx(httpx: Any) -> None:
    wrap(httpx.Client, "send", _send)
    wrap(httpx.AsyncClient, "send", _send_async)


def patch_sockets(backend: Any) -> None:
    for _, found in inspect.getmembers(backend, inspect.isclass):
        if found.__module__ == backend.__name__ and hasattr(found, "start_tls"):
            wrap(found, "read", _shortened)
            wrap(found, "write", _shortened)


def _shortened(operation: Any, _: object, args: Args, kwargs: Kwargs) -> Any:
    call = active.get()
    if call is None or not call.limited:
        return operation(*args, **kwargs)
    remaining = call.remaining
    if remaining <= 0:
        from httpcore import ReadTimeout, WriteTimeout

        raise (ReadTimeout if operation.__name__ == "read" else WriteTimeout)(call.expiry_message)
    given = args[1] if len(args) > 1 else kwargs.get("timeout")
    return operation(*args[:1], **{**kwargs, "timeout": remaining if given is None else min(given, remaining)})


def _with_defaults(call: Call, given: dict[str, float | None]) -> dict[str, float | None]:
    """httpx has 5 s timeouts of its own. They count as not set, and are only ever shortened."""
    from httpx._config import DEFAULT_TIMEOUT_CONFIG

    def unset(name: str) -> bool:
        # By identity: a 5.0 that the caller wrote is another object.
        return given.get(name) is None or given[name] is DEFAULT_TIMEOUT_CONFIG.read

    call.limited = unset("read")
    limits = {"connect": call.settings.connect_timeout}
    if call.limited:
        limits = {"connect": min(limits["connect"], call.settings.timeout), "pool": call.settings.timeout}
    return given | {name: min(given.get(name) or limit, limit) for name, limit in limits.items() if unset(name)}


@contextmanager
def _calling(client: Any, args: Args, kwargs: Kwargs) -> Iterator[Call | None]:
    request = args[0] if args else kwargs.get("request")
    extensions = getattr(request, "extensions", None)
    call = new_call(lambda: getattr(request, "url", "")) if extensions is not None else None
    if request is None or extensions is None or call is None:
        yield None
        return
    try:
        timeout = _with_defaults(call, extensions.get("timeout") or client.timeout.as_dict())
        request.extensions = {**extensions, "timeout": timeout}
    except Exception as error:
        log.warning("No default timeouts for this call: %s", type(error).__name__)
    try:
        with call.running():
            yield call
    finally:
        request.extensions = extensions  # the caller may send it again


def _send(send: Any, client: Any, args: Args, kwargs: Kwargs) -> Any:
    with _calling(client, args, kwargs) as call:
        return _following(call, send(*args, **kwargs))


async def _send_async(send: Any, client: Any, args: Args, kwargs: Kwargs) -> Any:
    with _calling(client, args, kwargs) as call:
        return _following(call, await send(*args, **kwargs))


def _following(call: Call | None, response: Any) -> Any:
    if call and not response.is_closed:
        response.stream = _timed_body()(call, response.stream)
        call.body_opened()
    return response


@cache
def _timed_body() -> Any:
    """Made late, because httpx insists on its own base classes."""
    import httpx

    class TimedBody(httpx.SyncByteStream, httpx.AsyncByteStream):
        def __init__(self, call: Call, stream: Any) -> None:
            self.call, self.stream = call, stream

        def __iter__(self) -> Iterator[bytes]:
            chunks = iter(self.stream)
            while True:
                with self.call.running():
                    chunk = next(chunks, None)
                if chunk is None:
                    return
                yield chunk

        async def __aiter__(self) -> AsyncIterator[bytes]:
            chunks = aiter(self.stream)
            while True:
                with self.call.running():
                    chunk = await anext(chunks, None)
                if chunk is None:
                    return
                yield chunk

        def close(self) -> None:
            self.call.body_closed()
            self.stream.close()

        async def aclose(self) -> None:
            self.call.body_closed()
            await self.stream.aclose()

    return TimedBody

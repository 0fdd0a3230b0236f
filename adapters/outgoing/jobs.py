"""Which job the running code belongs to, across tasks and the threads that the job starts."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from watchbill.adapters.loading.patching import Args, Kwargs, wrap
from watchbill.adapters.outgoing.calls import Call, OnSlow, Watch
from watchbill.core.config.jobs import Outgoing

settings: Outgoing | None = None

_watch: ContextVar[Watch | None] = ContextVar("watchbill_outgoing_job", default=None)
_started_by: WeakKeyDictionary[threading.Thread, Watch] = WeakKeyDictionary()


@contextmanager
def watching(on_slow: OnSlow) -> Iterator[None]:
    """Run a job. `on_slow(host, path, seconds)` is called, from the thread that made it, once per slow call."""
    if settings is None:
        yield
        return
    watch = Watch(settings, on_slow)
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)
        watch.end()


def current_watch() -> Watch | None:
    watch = _watch.get() or _started_by.get(threading.current_thread())
    return watch if watch and not watch.ended else None


def new_call(url: Callable[[], object]) -> Call | None:
    """A call by the running job, or None outside a job. The URL is read only if the call turns out slow."""
    watch = current_watch()
    return Call(watch, url) if watch else None


def follow_threads() -> None:
    """Context variables do not pass to other threads, and jobs often make their calls from a pool of them."""
    wrap(threading.Thread, "start", _start)
    wrap(ThreadPoolExecutor, "submit", _submit)


def _start(start: Any, thread: threading.Thread, args: Args, kwargs: Kwargs) -> Any:
    if watch := current_watch():
        _started_by[thread] = watch
    return start(*args, **kwargs)


def _submit(submit: Any, _: object, args: Args, kwargs: Kwargs) -> Any:
    watch = current_watch()
    return submit(_run_for, watch, *args, **kwargs) if watch else submit(*args, **kwargs)


def _run_for(watch: Watch, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = _watch.set(watch)
    try:
        return function(*args, **kwargs)
    finally:
        _watch.reset(token)

"""Skipping the body of a `with` statement, which a context manager has no ordinary way to do.

A trace function raises at the first instruction after `__enter__` returns, and `__exit__` swallows that. Where
there is no `with` statement to swallow it, as under ExitStack, the exception reaches the caller. The body never runs.
"""

import sys
from types import FrameType
from typing import Any, NoReturn


class Skip:
    """Call `arm` last in `__enter__`, with the caller's frame, and `swallows` first in `__exit__`."""

    def __init__(self, signal: BaseException) -> None:
        self._signal = signal

    def arm(self, frame: FrameType) -> None:
        self._before = frame, frame.f_trace, frame.f_trace_opcodes, sys.gettrace()
        frame.f_trace_opcodes = True
        frame.f_trace = self._raise
        sys.settrace(lambda *_: None)

    def swallows(self, error: BaseException | None) -> bool:
        if error is not self._signal:
            return False
        # Python turns tracing off when a trace function raises. Give a debugger or coverage its own back.
        frame, own_tracer, opcodes, tracer = self._before
        frame.f_trace, frame.f_trace_opcodes = own_tracer, opcodes
        del self._before
        sys.settrace(tracer)
        return True

    def _raise(self, *_: Any) -> NoReturn:
        raise self._signal


class _Trial:
    def __enter__(self) -> None:
        self._skip = Skip(Exception())
        self._tracer = sys.gettrace()
        self._skip.arm(sys._getframe(1))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        swallowed = self._skip.swallows(error)
        sys.settrace(self._tracer)
        return swallowed


def can_skip() -> bool:
    """Try it. It does not work at a debugger's prompt, and may not on another interpreter."""
    ran = []
    with _Trial(): ran.append(True)  # noqa: E701  # fmt: skip
    return not ran

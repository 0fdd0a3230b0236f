"""Starting a process quickly."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """For our own imports. What they make lives until exit, so collecting it, then and at exit, is wasted work."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

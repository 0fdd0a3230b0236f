"""Wrapping a library that the application may import later, or never."""

import logging
from collections.abc import Callable
from typing import Any

import wrapt

log = logging.getLogger("watchbill")

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Wrapper = Callable[[Any, Any, Args, Kwargs], Any]  # (the bound method, its instance, args, kwargs)


def wrap(owner: Any, method: str, wrapper: Wrapper) -> None:
    """Put `wrapper` around a method of a class. The method keeps its signature."""
    wrapt.wrap_function_wrapper(owner, method, wrapper)


def on_import(module: str, patch: Callable[[Any], None], feature: str) -> None:
    """Call `patch(module)` now if it is imported, else when it is. A failure does not break that import."""

    def guarded(imported: Any) -> None:
        try:
            patch(imported)
        except Exception:
            log.exception("%s: this version of %s is not supported", feature, module)

    wrapt.register_post_import_hook(guarded, module)

"""RQ checks its serializer for every job, registry and result that it makes, which takes a twentieth of a short job."""

import importlib
from typing import Any

from rq.serializers import resolve_serializer

_checked: dict[int, Any] = {}  # by id, since a serializer need not be hashable
_MOST = 32


def check_serializers_once() -> None:
    for name in ("rq.job", "rq.registry", "rq.results"):
        vars(importlib.import_module(name))["resolve_serializer"] = _resolve


def _resolve(serializer: Any = None) -> Any:
    if id(serializer) in _checked:
        return serializer
    resolved = resolve_serializer(serializer)
    if len(_checked) < _MOST:
        _checked[id(resolved)] = resolved
    return resolved

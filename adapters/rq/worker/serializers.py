"""RQ checks its serializer for every job, registry and result that it makes, which takes a twentieth of a short job."""

import importlib
from collections.abc import Iterable
from typing import Any

from rq.serializers import resolve_serializer


def check_serializers_once(checked: Iterable[Any]) -> None:
    """RQ has checked these, as it made their queues."""
    known = {id(serializer): serializer for serializer in checked}  # a serializer need not be hashable

    def resolve(serializer: Any = None) -> Any:
        return serializer if id(serializer) in known else resolve_serializer(serializer)

    for name in ("rq.job", "rq.registry", "rq.results"):
        vars(importlib.import_module(name))["resolve_serializer"] = resolve

"""`watchbill.install` for an RQ Queue, a Redis client, or None for every queue."""

from typing import Any


def accepts(target: Any) -> bool:
    return target is None or hasattr(target, "enqueue") or hasattr(target, "connection_pool")


def install(target: Any, after_commit: bool) -> None:
    if after_commit:
        from watchbill.adapters.rq.after_commit import defer_rq

        defer_rq(target)

"""RQ and django-rq. `Worker` and `SimpleWorker` load on first use, so that watching needs no RQ."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("SimpleWorker", "Worker"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from watchbill.adapters.rq import own_worker

    return getattr(own_worker, name)

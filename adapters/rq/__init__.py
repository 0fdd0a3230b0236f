"""RQ and django-rq. `Worker` and `SimpleWorker` load on first use, so that watching needs no RQ."""

from typing import Any

from watchbill.adapters.loading.versions import check_version
from watchbill.core.errors import ConfigError


def __getattr__(name: str) -> Any:
    if name not in ("SimpleWorker", "Worker"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        check_version("rq")
    except ConfigError as error:
        raise SystemExit(f"watchbill: {error}") from None  # `rq worker -w` would print a traceback
    from watchbill.adapters.rq.own_worker import workers

    return getattr(workers, name)

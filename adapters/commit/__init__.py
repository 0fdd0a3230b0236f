"""After-commit dispatch: a job dispatched in a database transaction is sent when that commits."""

from watchbill.adapters.commit.for_celery import defer_celery
from watchbill.adapters.commit.for_rq import defer_rq
from watchbill.adapters.commit.pending import DispatchError

__all__ = ["DispatchError", "defer_celery", "defer_rq"]

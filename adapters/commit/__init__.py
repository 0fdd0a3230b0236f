"""After-commit dispatch: a job dispatched in a database transaction is sent when that commits."""

from watchbill.adapters.celery.after_commit import defer_celery
from watchbill.adapters.commit.pending import DispatchError
from watchbill.adapters.rq.after_commit import defer_rq

__all__ = ["DispatchError", "defer_celery", "defer_rq"]

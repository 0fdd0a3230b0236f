"""`watchbill.install` for a Celery application."""

import sys
from typing import Any


def accepts(target: Any) -> bool:
    return isinstance(target, getattr(sys.modules.get("celery"), "Celery", ()))


def install(target: Any, after_commit: bool) -> None:
    from watchbill.adapters.celery.own_worker.install import install_on

    install_on(target)
    if after_commit:
        from watchbill.adapters.celery.after_commit import defer_celery

        defer_celery(target)

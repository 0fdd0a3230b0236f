"""What `watchbill.install(app)` adds to the user's own `celery worker`."""

from typing import Any
from weakref import WeakSet

from celery import signals

from watchbill.adapters.celery.attempt.stamps import stamp_messages
from watchbill.adapters.loading.versions import check_version
from watchbill.core.errors import WatchbillError

_installed: WeakSet[Any] = WeakSet()


def install_on(app: Any) -> None:
    stamp_messages()
    _installed.add(app)
    signals.worker_init.connect(_on_worker_init, weak=False, dispatch_uid="watchbill.worker")


def is_installed(app: Any) -> bool:
    return app in _installed


def _on_worker_init(sender: Any, **_: Any) -> None:
    if sender.app not in _installed or sender.options.get("watchbill_supervised"):
        return
    try:
        check_version("celery")
        # Producers never get here, and so never pay for these imports.
        import billiard

        from watchbill.adapters.celery.own_worker.hooks import OwnHooks

        methods = {getattr(sender, "pool_start_method", "fork"), billiard.get_start_method()}
        OwnHooks(sender.app).connect(forks=methods == {"fork"})
    except Exception as error:
        # Celery swallows a receiver's exceptions, and the worker would then run its jobs without their policies.
        why = error if isinstance(error, WatchbillError) else f"cannot start ({type(error).__name__}: {error})"
        raise SystemExit(f"watchbill: {why}") from None

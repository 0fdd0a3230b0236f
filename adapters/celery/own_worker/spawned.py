"""Imported by a pool process that Celery started afresh instead of forking, which inherits none of our hooks."""

from typing import Any

from celery import current_app, signals
from celery.app import trace

from watchbill.adapters.celery.own_worker.hooks import WORKER_ID, OwnHooks
from watchbill.adapters.install import install


@signals.worker_process_init.connect(weak=False, dispatch_uid="watchbill.spawned")
def _on_process_init(sender: str | None = None, **_: Any) -> None:
    app = current_app._get_current_object()
    try:
        install(app)  # this is a copy of the application that the user installed on
        OwnHooks(app, app.conf[WORKER_ID]).wrap_tasks()
        for name, task in app.tasks.items():
            task.__trace__ = trace.build_tracer(name, task, app.loader, sender, app=app)  # it keeps the old `run`
    except Exception as error:
        # Celery swallows a receiver's exceptions, and the process would then run its jobs without their policies.
        raise SystemExit(f"watchbill: {error}") from error

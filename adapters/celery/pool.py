"""Loading a Celery application for a supervisor's pool."""

from watchbill.adapters.celery.after_commit import defer_celery
from watchbill.adapters.celery.application import load_app
from watchbill.core.config import Config
from watchbill.core.supervisor.worker.runner import Runner


def load_runner(config: Config, connection: str, supervisor: str) -> Runner:
    app = load_app(config, connection)  # first, since it may set what Celery reads on import
    from watchbill.adapters.celery.worker.runner import CeleryRunner

    if config.connections[connection].after_commit:
        defer_celery(app)
    return CeleryRunner(app, supervisor, config.supervisors[supervisor])

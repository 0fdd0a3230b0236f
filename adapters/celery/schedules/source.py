"""Finding out where a Celery application keeps its periodic tasks, and reading them from there."""

from watchbill.adapters.celery.application import import_app, load_app
from watchbill.adapters.loading.importing import users_code
from watchbill.core.errors import ConfigError
from watchbill.core.project import Project
from watchbill.core.schedules.entry import NoEntries, Source


def open_source(project: Project, connection: str, *, runs_jobs: bool, sending: bool) -> Source:
    config = project.config
    if not config.connections[connection].app:
        return NoEntries()
    try:
        app, whole = load_app(config, connection), True
    except ConfigError:  # `watch` works on any release, and on a host that cannot import every task
        if sending:
            raise
        app, whole = import_app(config, connection), False
    from watchbill.adapters.celery.schedules.app_source import AppSource

    with users_code(f"the periodic tasks of {config.connections[connection].app}"):
        return AppSource(app, project, connection, sending=sending, whole=whole)

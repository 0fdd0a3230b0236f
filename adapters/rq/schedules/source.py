"""An RQ connection's periodic jobs."""

import sys
from dataclasses import replace
from importlib.util import find_spec

from watchbill.adapters.loading.importing import users_code, where
from watchbill.adapters.rq.application import load_app
from watchbill.adapters.rq.schedules.entries import OUTCOME_KEPT
from watchbill.adapters.rq.schedules.published import Published
from watchbill.core.errors import ConfigError
from watchbill.core.project import Project
from watchbill.core.schedules.entry import NEVER, Listing, Source


def open_source(project: Project, connection: str, *, runs_jobs: bool, sending: bool) -> Source:
    return _Cron(project, connection, runs_jobs, sending)


class _Cron:
    """Unless we send them, a running `rq cron` knows best what it sends."""

    outcome_kept = OUTCOME_KEPT

    def __init__(self, project: Project, connection: str, runs_jobs: bool, sending: bool) -> None:
        config, self._ours = project.config, project.config.connections[connection].scheduler
        self._published = Published(project.redis(connection), project.connections[connection].transport.key_prefix)
        self._runs_jobs = runs_jobs
        self._own = _read_config(project, connection, sending) if config.connections[connection].cron else None
        self._seen_running = False
        self.reread_every = NEVER if self._ours else 1.0

    def read(self) -> Listing:
        if self._own and self._ours:
            return self._own
        published = self._published.read()
        self._seen_running |= bool(published.origins)
        return published if self._seen_running or not self._own else self._own

    def take_over(self) -> None:
        """`rq cron` only announces itself, and that is how another is told from us."""

    def has_job(self, name: str) -> bool | None:
        """Without importing it. A host that only watches need not have the application."""
        first, *rest = parts = name.split(".")
        if not (rest and all(map(str.isidentifier, parts))):
            return False
        if first not in sys.modules:
            return None if find_spec(first) or not self._runs_jobs else False
        found = sys.modules[first]
        for part in rest:
            if not hasattr(found, part):
                return None if hasattr(found, "__path__") and find_spec(f"{found.__name__}.{part}") else False
            found = getattr(found, part)
        return True

    def other_senders(self) -> list[str]:
        return [f"`rq cron` on {host}" for host in sorted(self._published.hosts())]


def _read_config(project: Project, connection: str, sending: bool) -> Listing:
    config, place = project.config, where(project.config, connection)
    settings, application = config.connections[connection], load_app(config, connection)
    if not find_spec("rq.cron"):
        raise ConfigError(f"{place}: cron needs RQ 2.4.1 or later.")
    from watchbill.adapters.rq.schedules import cron_config

    named = settings.cron or ""
    file = (config.folder / named).absolute()
    # As a module where it can be, since jobs that the file itself defines must be found by their module's name.
    path = str(file) if named.startswith("..") and file.is_file() else named
    own_classes = settings.serializer or settings.job_class or settings.queue_class
    with users_code(f"the cron config {named}"):
        listing = cron_config.read(
            path, project.redis(connection), application if own_classes else None, sending=sending
        )
    for name, why in listing.broken.items() if sending else ():
        raise ConfigError(f'{place}: scheduler = true cannot send "{name}" of {named}. {why}')
    return replace(listing, exclusive=True) if sending else listing

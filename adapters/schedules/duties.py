"""Opening a connection's entries, and starting the duty that watches and sends them."""

import contextlib
import logging
import sys
from collections.abc import Iterable, Iterator

from redis import RedisError

from watchbill.adapters import registry
from watchbill.adapters.loading.importing import LoadError
from watchbill.adapters.schedules.tables import WithTables
from watchbill.core.config.problems import refusal
from watchbill.core.project import Project
from watchbill.core.schedules.duty import Duty, Part
from watchbill.core.schedules.entry import NoEntries

log = logging.getLogger("watchbill.schedules")


def open_entries(project: Project, connection: str, part: Part, *, strict: bool = False) -> WithTables:
    """Imports the application. Raises ConfigError for a table, or an entry that we are to send, that cannot work."""
    config, sending = project.config, part.sends(project.config, connection)
    adapter = registry.module(config.connections[connection].adapter, "schedules.source")
    with contextlib.redirect_stdout(sys.stderr):  # what the application prints must not end up in a command's JSON
        try:
            source = adapter.open_source(project, connection, runs_jobs=part is Part.POOL, sending=sending)
        except LoadError as error:
            if sending or strict:
                raise
            # A fault in watching them must not stop the workers, or the other alerts.
            log.warning("The periodic jobs of %s are taken to be as they were last read. %s", connection, error)
            source = NoEntries()
        entries = WithTables(source, config, connection)
        if faults := list(entries.faults()):
            raise refusal(config.path or config.folder, faults)
    return entries


def open_duty(project: Project, connection: str, part: Part) -> Duty:
    return Duty(project, connection, open_entries(project, connection, part), part)


@contextlib.contextmanager
def watching(project: Project, connections: Iterable[str], part: Part = Part.WATCH) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for duty in [open_duty(project, name, part) for name in connections]:
            stack.callback(duty.start().stop)
        yield


def look_once(project: Project) -> None:
    """For a command. It changes nothing while a `run` or a `watch` has the duty."""
    for name in project.connections:
        with contextlib.suppress(RedisError):  # the command itself will find that, and say so
            open_duty(project, name, Part.COMMAND).once()

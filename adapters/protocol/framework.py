"""Everything that a framework's adapter must implement.

Add the framework's name and config keys to core/config/frameworks.py, and a package adapters/NAME with one module for
each protocol below. They are separate modules so that a web process, `watch` and a pool each import only their own.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from watchbill.adapters.loading.sources import Source
from watchbill.adapters.protocol.call_context import CallContext
from watchbill.adapters.protocol.facts import AppFacts
from watchbill.adapters.protocol.finding import Finding
from watchbill.adapters.protocol.observer import Observer
from watchbill.adapters.scanning.found import Found
from watchbill.adapters.scanning.shell import Command
from watchbill.core.config import Config
from watchbill.core.connection import Connection
from watchbill.core.groups.progress import GroupRecord
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Ledger
from watchbill.core.ledger.contents import Batches, KeptJob
from watchbill.core.project import Project
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.schedules.entry import Source as Entries
from watchbill.core.supervisor.worker.runner import Runner

Send = Callable[[str, Callable[..., None], tuple[float, ...]], None]  # queue, job, arguments


class Application(Protocol):
    """application.py. A Connection holds a Transport and a MessageFormat (core/transport), and names a Reader."""

    def resolve(self, config: Config, connection: str) -> Connection:
        """Imports no more than it must: nothing for a URL, else the application's module or Django's settings."""

    def connection_at(self, endpoint: Endpoint, key_prefix: str, changed_keys: Mapping[str, str]) -> Connection:
        """From what `Ledger.register` stored, with no config and no application."""


class Pool(Protocol):
    """pool.py, for `watchbill run`."""

    def load_runner(self, config: Config, connection: str, supervisor: str) -> Runner:
        """Import the application, and turn on after-commit dispatch if the connection asks for it."""


class Install(Protocol):
    """install.py, for `watchbill.install`. Importing it must not import the framework."""

    def accepts(self, target: Any) -> bool: ...

    def install(self, target: Any, after_commit: bool) -> None: ...


class Calls(Protocol):
    """call_context.py, for the decorators. It is imported only once the application has imported the framework."""

    def context(self) -> CallContext | None:
        """None outside this framework's jobs."""

    def is_retry(self, result: object) -> bool:
        """Whether a job that returns this asks to be tried again."""


class Listing(Protocol):
    """listing.py, for the dashboard and the search. Importing it must not import the framework."""

    def group_record(self, ledger: Ledger, group: str) -> GroupRecord:
        """What the framework has left about a group on the ledger's Redis."""

    def running_jobs(
        self, project: Project, connection: str, queues: list[str], limit: int
    ) -> list[tuple[float, JobInfo]] | None:
        """What stock workers run, and since when. None if they do not say. `queues` are known to have running jobs."""

    def scheduled_jobs(self, ledger: Ledger, queue: str, offset: int, limit: int) -> list[KeptJob]:
        """Jobs that the framework itself keeps for later, soonest first. `offset` counts the ledger's holds first."""

    def places(self, ledger: Ledger, queues: Sequence[str]) -> list[tuple[str, Batches]]:
        """The framework's own keys that have jobs of these queues, each named as in "the running jobs of QUEUE"."""

    def with_id(self, ledger: Ledger, id: str) -> list[KeptJob]:
        """The job, if the framework keeps it under its id."""

    def texts(self, ledger: Ledger, items: Sequence[bytes]) -> list[str | None]:
        """For each list element, text in lower case with every word that the job shows, if that is quick to get."""

    def load(self, ledger: Ledger, items: Sequence[bytes]) -> list[dict[bytes, bytes] | None]:
        """For each, what its MessageFormat needs beside it, with long values cut. None if the job is gone."""


class Observing(Protocol):
    """observer.py, for the checker. Importing it must not import the framework."""

    def observer(self, project: Project, connection: str) -> Observer: ...


class Schedules(Protocol):
    """schedules/source.py."""

    def open_source(self, project: Project, connection: str, *, runs_jobs: bool, sending: bool) -> Entries:
        """Without `runs_jobs`, this host may lack the application. With `sending`, refuse what cannot be sent."""


class Doctor(Protocol):
    """doctor.py."""

    def gather(self, project: Project, connection: str, filled: list[str]) -> AppFacts:
        """`filled` are the queues that have waiting jobs."""

    def own_findings(self) -> list[Finding]:
        """What only this framework checks. Called once every application is loaded."""


class Init(Protocol):
    """init/connections.py. It must work where the framework is not installed."""

    def find(
        self, project: Path, files: list[Source], commands: list[Command], app: str | None, only_commands: bool
    ) -> list[Found]:
        """`app` is init's --app. With `only_commands`, a connection that none of them serves is not wanted."""


class Sender(Protocol):
    """sender.py, for `watchbill load`."""

    def sender(self, project: Project, connection: str) -> AbstractContextManager[Send]: ...

"""The pools that run one version of the code and the config, as the master sees them."""

import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from watchbill.core.config import Config
from watchbill.core.connection import Connection
from watchbill.core.errors import ConfigError
from watchbill.core.execution.services import Services
from watchbill.core.ledger import Lease
from watchbill.core.process.channel import Channel
from watchbill.core.process.forking import describe_exit
from watchbill.core.project import Project
from watchbill.core.supervisor.master.deploy_symlink import Interpreter
from watchbill.core.supervisor.messages import Assignment, Go, Leased, Loaded, Scale, Stuck, Trouble
from watchbill.core.supervisor.pool.orphaned_lease import orphaned_lease
from watchbill.core.transfer.stores import check_stores

LOAD_LIMIT = 300
HURRIED_HOOK_LIMIT = 10


@dataclass(frozen=True)
class Launcher:
    module: str  # run with `python -m`; the adapters supply it
    master: str
    json_logs: bool
    # Prepares what runs with each version of the config, such as the checker. It is entered once the pools are up.
    beside: Callable[[Project], AbstractContextManager[object]]
    interpreter: Interpreter
    scales: dict[str, int | None] = field(default_factory=dict)


class PoolProcess:
    """A fresh interpreter, so that it imports the code that is on disk now."""

    def __init__(self, launcher: Launcher, config: Config, connection: str, supervisor: str | None) -> None:
        self.connection, self.supervisor, self._scales = connection, supervisor, launcher.scales
        ours, theirs = socket.socketpair()
        pool = config.supervisors[supervisor].pool if supervisor else "prefork"
        executable, folder, environment = launcher.interpreter
        with theirs:
            # Its own session: a terminal's Ctrl-C, or a signal to our group, must not reach running jobs.
            self.process = subprocess.Popen(
                [executable, "-m", launcher.module, str(theirs.fileno()), pool],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                cwd=folder if folder.is_dir() else None,  # a deploy may have removed it
                env=environment,
                start_new_session=True,
            )
        self.channel = Channel(ours, blocking=False)
        self.channel.send(Assignment(config, connection, supervisor, launcher.master, launcher.json_logs))
        self.started_at = self.heard_at = time.monotonic()
        self.resolved: Connection | None = None
        self.trouble: str | None = None
        self.stuck: str | None = None
        self.in_shutdown_hooks, self._hooks_end_at = False, float("inf")
        self._config, self._connections, self._lease = config, dict[str, Connection](), ""
        self.going = self.looping = self.ready = self.quit = False

    def listen(self) -> None:
        exited = self.process.poll() is not None
        for message in self.channel.arrived():
            self.heard_at = time.monotonic()
            if isinstance(message, Loaded):
                self.resolved = message.resolved
            elif isinstance(message, Leased):
                self._lease = message.id
            elif isinstance(message, Trouble):
                self.trouble = message.message
            elif isinstance(message, Stuck):
                self.stuck = message.reason
            self.in_shutdown_hooks |= message == "leaving"
            self.looping |= message == "beat"
            self.ready |= message == "ready"
            self.quit |= message == "quit"
        if exited:
            self.channel.close()
            self._renew_its_lease()
        elif not self.resolved and time.monotonic() - self.started_at > LOAD_LIMIT:
            self.trouble = f"The application did not finish importing within {LOAD_LIMIT} s."
            self.process.kill()
        elif self.in_shutdown_hooks and time.monotonic() > self._hooks_end_at:
            self.process.kill()

    def _renew_its_lease(self) -> None:
        id, self._lease = self._lease, ""
        if id and self.process.returncode:
            services = Services(Project(self._config, self._connections, 1), self.connection)
            orphaned_lease(Lease(services.ledger, services.lease, id), services, self.process.pid).start()

    @property
    def gone(self) -> bool:
        return self.process.returncode is not None and self.channel.fileno() < 0

    @property
    def why_gone(self) -> str:
        return (
            self.trouble
            or f"The process for {self.supervisor or self.connection} {describe_exit(self.process.returncode)}."
        )

    def go(self, connections: dict[str, Connection]) -> None:
        self.going, self._connections = True, connections
        self.channel.send(Go(connections))
        self.channel.send(Scale(self._scales.get(self.supervisor or "")))

    def drain(self) -> None:
        if self.going:
            self.channel.send("drain")
        else:
            self.process.kill()  # it is still importing, and has taken no job

    def stop(self) -> None:
        """Unlike a drain, this also ends a wait for Redis, in a job or while the pool starts."""
        self.process.terminate()

    def interrupt(self) -> None:
        self.channel.send("interrupt")
        self._hooks_end_at = min(self._hooks_end_at, time.monotonic() + HURRIED_HOOK_LIMIT)


class Generation:
    def __init__(self, launcher: Launcher, config: Config, only: list[str]) -> None:
        if unknown := [name for name in only if name not in config.supervisors]:
            raise ConfigError(
                f"No supervisor {unknown[0]!r}. The config has: {', '.join(config.supervisors) or 'none'}."
            )
        if not config.supervisors:
            raise ConfigError("The config has no [supervisors.NAME] table. To watch without workers: watchbill watch")
        self.config, self.launcher = config, launcher
        self.project: Project | None = None
        names = only or list(config.supervisors)
        self.pools = {name: PoolProcess(launcher, config, config.connection_of(name), name) for name in names}
        unserved = set(config.connections) - {pool.connection for pool in self.pools.values()}
        self.probes = [PoolProcess(launcher, config, connection, None) for connection in unserved]

    def processes(self) -> list[PoolProcess]:
        return [*self.pools.values(), *self.probes]

    def is_up(self, *, strict: bool) -> bool:
        """Move its start along. Raises a WatchbillError if it cannot start, or with `strict` if a worker cannot."""
        for pool in self.processes():
            if (pool.gone and (pool.supervisor or not pool.resolved)) or (strict and pool.trouble):
                raise ConfigError(pool.why_gone)
        if self.project is None:
            found = {pool.connection: pool.resolved for pool in self.processes() if pool.resolved}
            if not all(pool.resolved for pool in self.processes()):
                return False
            self.project = Project(self.config, {name: found[name] for name in self.config.connections})
            self.project.check()
            check_stores(self.project, {pool.connection for pool in self.pools.values()})
            self.beside = self.launcher.beside(self.project)
            for pool in self.pools.values():
                pool.go(self.project.connections)
        pools = self.pools.values()
        return all(pool.ready or (pool.trouble and pool.looping and not pool.in_shutdown_hooks) for pool in pools)

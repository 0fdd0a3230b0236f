"""Starting a supervisor's pool again after it dies, with a growing pause while it cannot boot."""

import contextlib
import logging
import time

from redis import RedisError

from watchbill.core.fleet.roster import Fleet, SupervisorState, this_host
from watchbill.core.project import Project
from watchbill.core.supervisor.master.generation import Launcher, PoolProcess

log = logging.getLogger("watchbill.master")


class Restarts:
    def __init__(self, launcher: Launcher, project: Project) -> None:
        self._launcher, self._project = launcher, project
        self._fleet = Fleet(project.store)
        self._pauses: dict[str, float] = {}
        self._due: dict[str, float] = {}
        self._errors: dict[str, str] = {}
        self._reported_at = 0.0

    def step(self, pools: dict[str, PoolProcess]) -> None:
        now = time.monotonic()
        for name, pool in pools.items():
            if not pool.gone:
                if pool.resolved and not pool.going:
                    pool.go(self._project.connections)
                if pool.looping and name in self._errors:
                    del self._errors[name]
                    self._withdraw(name)
            elif name not in self._due:
                self._schedule(name, pool, now)
            elif now >= self._due[name]:
                del self._due[name]
                pools[name] = PoolProcess(self._launcher, self._project.config, pool.connection, name)
        if self._errors and now - self._reported_at >= 1:
            self._reported_at = now
            with contextlib.suppress(RedisError):
                for name, error in self._errors.items():
                    self._fleet.report(self._failing(name, error))

    @property
    def errors(self) -> dict[str, str]:
        """Why each pool that cannot start cannot."""
        return dict(self._errors)

    def close(self) -> None:
        for name in self._errors:
            self._withdraw(name)

    def _schedule(self, name: str, pool: PoolProcess, now: float) -> None:
        steady = pool.looping and now - pool.started_at > 30
        pause = self._pauses[name] = (
            0 if steady or name not in self._pauses else min(max(1, self._pauses[name] * 2), 30)
        )
        self._due[name] = now + pause
        log.error("%s: %s Starting it again in %g s", name, pool.why_gone, pause)
        if not pool.looping:
            self._errors[name] = pool.why_gone

    def _withdraw(self, name: str) -> None:
        with contextlib.suppress(RedisError):
            self._fleet.leave(name, self._launcher.master)

    def _failing(self, name: str, error: str) -> SupervisorState:
        """The entry of a pool that cannot speak for itself."""
        config = self._project.config
        settings, connection = config.supervisors[name], config.connection_of(name)
        return SupervisorState(
            id=self._launcher.master,
            name=name,
            host=this_host(),
            pid=0,
            master=self._launcher.master,
            connection=connection,
            state="failing",
            processes=0,
            running=0,
            min_processes=settings.min_processes,
            max_processes=settings.max_processes,
            queues={},
            lease=config.connections[connection].lease,
            started_at=time.time(),
            error=error,
        )

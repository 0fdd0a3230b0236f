"""The process that `watchbill run` is. It never imports the application, so that it can outlast any version of it."""

import contextlib
import logging
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from redis import RedisError
from setproctitle import setproctitle

from watchbill.core.config import Config
from watchbill.core.errors import WatchbillError
from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.fleet.controls import Order
from watchbill.core.fleet.roster import Fleet, this_host
from watchbill.core.process import log_buffer
from watchbill.core.process.descendants import Adopted
from watchbill.core.process.signal_wait import SignalWait
from watchbill.core.project import Project
from watchbill.core.supervisor.master.deploy_symlink import ReleaseLink
from watchbill.core.supervisor.master.generation import Generation, Launcher, PoolProcess
from watchbill.core.supervisor.master.local_socket import LocalServer, Reply
from watchbill.core.supervisor.master.order_listener import Outcome, order_listener
from watchbill.core.supervisor.master.restarts import Restarts
from watchbill.core.supervisor.messages import Scale

log = logging.getLogger("watchbill.master")


class Master:
    def __init__(
        self,
        config: Path,
        read_config: Callable[[Path], Config],
        pool_module: str,
        beside: Callable[[Project], contextlib.AbstractContextManager[object]],
        *,
        only: list[str],
        json_logs: bool,
    ) -> None:
        self._config, self._read_config, self._only = config, read_config, only
        self._release, self._adopted = ReleaseLink(config), Adopted()
        self._killed_pools: set[int] = set()  # each names the session of workers that may still be finishing jobs
        self._launcher = Launcher(pool_module, uuid.uuid4().hex[:16], json_logs, beside, self._release.interpreter())
        self._signal_wait = SignalWait(signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
        self._orders: SimpleQueue[tuple[Order, Outcome]] = SimpleQueue()
        self._pools: dict[str, PoolProcess] = {}
        self._leaving: list[PoolProcess] = []
        self._starting: Generation | None = None
        self._awaiting: list[Outcome] = []  # reloads that `_starting` answers
        self._asked: list[Outcome] = []  # reloads that came later, and may be for newer code
        self._restarts: Restarts | None = None
        self._running = contextlib.ExitStack()
        self._project: Project | None = None
        self._stopping_since: float | None = None
        self._looped_at: float | None = None

    def order(self, order: Order) -> Outcome:
        """From any thread."""
        outcome = Outcome()
        self._orders.put((order, outcome))
        self._signal_wait.wake()
        return outcome

    def run(self) -> None:
        """Until told to stop. Raises a WatchbillError if the first start fails."""
        os.environ.setdefault("SPT_NOENV", "1")  # or the title overwrites what /proc shows of the environment
        self._starting = self._generation()
        setproctitle("watchbill run")
        config = self._release.through_link(self._config)
        local = LocalServer(config, self._reply, lambda: self._project.connections if self._project else {})
        try:
            while self._processes():
                self._turn()
                if self._restarts:
                    self._looped_at = min((pool.heard_at for pool in self._pools.values()), default=time.monotonic())
        finally:
            self._stop()
            while self._processes() or not self._orders.empty():
                self._turn()
            self._running.close()
            local.close()
            self._adopted.end_all(self._killed_pools)
        log.info("Watchbill has stopped")

    def _generation(self) -> Generation:
        self._release.enter()
        config = self._read_config(self._release.now(self._config))
        return Generation(replace(self._launcher, interpreter=self._release.interpreter()), config, self._only)

    def _reply(self, order: Order | None) -> Reply:
        """In a thread of the local socket's."""
        error = None
        if order:
            outcome = self.order(order)
            while not outcome.done() and self._processes():
                wait([outcome], 0.2)
            error = outcome.result() if outcome.done() else None
        quiet = None if self._looped_at is None else time.monotonic() - self._looped_at
        pools = dict(self._pools)
        stuck = {name: pool.stuck for name, pool in pools.items() if pool.stuck}
        return Reply(
            pid=os.getpid(),
            error=error,
            quiet_s=quiet,
            supervisors=list(pools),
            stuck=stuck | (self._restarts.errors if self._restarts else {}),
            dropped_log_lines=log_buffer.dropped_lines(),
        )

    def _audit(self, order: Order, outcome: Outcome) -> None:
        assert self._project
        with contextlib.suppress(RedisError):
            target = " on ".join(filter(None, [order.supervisor, this_host()]))
            action = f"{order.action}_failed" if outcome.result() else order.action
            ActivityLog(self._project.store).record(order.who, action, target)

    def _processes(self) -> list[PoolProcess]:
        return [*self._pools.values(), *self._leaving, *(self._starting.processes() if self._starting else [])]

    def _turn(self) -> None:
        self._signal_wait.wait(0.5, [pool.channel for pool in self._processes()])
        for number in self._signal_wait.signals():
            self._on_signal(number)
        for pool in self._processes():
            pool.listen()
            if pool.process.returncode and pool.looping and not pool.in_shutdown_hooks:
                self._killed_pools.add(pool.process.pid)
        self._adopted.reap({pool.process.pid for pool in self._processes() if pool.process.returncode is None})
        while not self._orders.empty():
            self._obey(*self._orders.get())
        for name in [name for name, pool in self._pools.items() if pool.quit]:
            self._dismiss([self._pools.pop(name)])
        if self._starting:
            self._advance(self._starting)
        elif self._asked:
            self._begin_reload()
        if self._restarts:
            self._restarts.step(self._pools)
        self._leaving = [pool for pool in self._leaving if not pool.gone]

    def _on_signal(self, number: int) -> None:
        # One Ctrl-C can arrive twice, through the group and through a wrapper such as make.
        again = self._stopping_since is not None and time.monotonic() - self._stopping_since > 1
        if number == signal.SIGHUP:
            self.order(Order(action="reload"))
        elif number == signal.SIGQUIT or (number == signal.SIGINT and again):
            self._stop()
            for pool in self._leaving:
                pool.interrupt()
        elif number != signal.SIGCHLD:
            self._stop()

    def _obey(self, order: Order, outcome: Outcome) -> None:
        if order.who and self._project:
            audit = threading.Thread(target=self._audit, args=[order, outcome], daemon=True)
            outcome.add_done_callback(lambda _: audit.start())
        if order.action == "terminate":
            self._stop()
            outcome.set_result(None)
        elif self._stopping_since is not None:
            outcome.set_result("It is stopping.")
        elif order.action == "reload":
            self._asked.append(outcome)
        else:
            self._launcher.scales[order.supervisor or ""] = order.processes
            for pool in self._processes():
                if pool.supervisor == order.supervisor and pool.going and pool not in self._leaving:
                    pool.channel.send(Scale(order.processes))
            outcome.set_result(None)

    def _begin_reload(self) -> None:
        log.info("Reloading")
        self._awaiting, self._asked = self._asked, []
        try:
            self._starting = self._generation()
        except (WatchbillError, OSError) as error:
            self._refuse(error)

    def _advance(self, generation: Generation) -> None:
        try:
            if generation.is_up(strict=self._restarts is not None):
                self._take_over(generation)
        except (WatchbillError, RedisError) as error:
            if self._restarts is None:
                raise
            self._refuse(error)

    def _take_over(self, generation: Generation) -> None:
        project = self._project = generation.project
        assert project
        reloaded = self._restarts is not None
        self._running.close()
        self._dismiss([*self._pools.values(), *generation.probes])
        self._pools, self._starting = generation.pools, None
        self._restarts = Restarts(generation.launcher, project)
        self._running.callback(self._restarts.close)
        self._running.callback(order_listener(project.store, self._launcher.master, self.order).start().stop)
        self._running.enter_context(generation.beside)
        self._looped_at = time.monotonic()
        with contextlib.suppress(RedisError):
            project.store.mark()
            Fleet(project.store).mark_deploy(this_host())
        log.info("%s: %s", "Reloaded" if reloaded else "Watchbill is running", ", ".join(self._pools))
        self._answer(None)

    def _refuse(self, error: Exception) -> None:
        log.error("The reload failed, and the old workers stay: %s", error)
        self._dismiss(self._starting.processes() if self._starting else [])
        self._starting = None
        self._answer(str(error))

    def _answer(self, error: str | None) -> None:
        while self._awaiting:
            self._awaiting.pop().set_result(error)

    def _dismiss(self, pools: list[PoolProcess]) -> None:
        for pool in pools:
            pool.drain()
        self._leaving += pools

    def _stop(self) -> None:
        if self._stopping_since is None:
            self._stopping_since = time.monotonic()
            self._dismiss([pool for pool in self._processes() if pool not in self._leaving])
            for pool in self._leaving:
                pool.stop()
            self._pools, self._starting = {}, None
            self._awaiting, self._asked = [*self._awaiting, *self._asked], []
            self._answer("It is stopping.")

"""The threads that end holds, which every kind of Watchbill worker runs."""

import logging
import math
import threading
import time
from collections.abc import Callable

from redis import RedisError

from watchbill.core.execution.gate_opener import GateOpener
from watchbill.core.execution.lost_own_workers import list_orphans
from watchbill.core.execution.services import Services
from watchbill.core.ledger import Holds
from watchbill.core.redis.outage import patiently

log = logging.getLogger("watchbill.holds")

_MOST_GATES = 1000
_IN_TURN = 5  # queues that get a look each second although nothing is known to be due there
_STEP = 0.05  # between the steps of a long piece of upkeep


class HoldReleaser:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._woken, self._stop = threading.Event(), threading.Event()
        self._holds = Holds(services.ledger)
        self._due_at: dict[str, float] = {}  # for each queue that has holds and no pool
        self._turn = 0

    def start(self) -> None:
        threading.Thread(target=self._keep_gates, name="watchbill-gates", daemon=True).start()
        threading.Thread(target=self._run, name="watchbill-holds", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()
        self._woken.set()

    def release_now(self) -> None:
        """For a worker that is about to leave for lack of jobs: queue the held ones that could run."""
        gate_opener = GateOpener(self._holds, self._services.guards)
        for gate, _ in self._holds.gates(_MOST_GATES):
            gate_opener.look(gate)
        for queue in self._holds.queues():
            self._holds.promote(queue)

    def _keep_gates(self) -> None:
        guards = patiently(lambda: self._services.guards)  # finding the store can need Redis
        GateOpener(self._holds, guards, on_wake=self._woken.set).run(self._stop)

    def _run(self) -> None:
        """Each duty returns the seconds until it is next due."""
        duties = self._promote_due, self._promote_in_turn, self._list_orphans, self._maintain_failed, self._register
        next_at: dict[Callable[[], float], float] = dict.fromkeys(duties, -math.inf)
        while not self._stop.is_set():
            if self._woken.is_set():  # jobs have passed a gate, in any queue
                self._woken.clear()
                self._due_at.clear()
                next_at[self._promote_due] = -math.inf
            for duty in duties:
                if next_at[duty] <= time.monotonic():
                    next_at[duty] = self._attempt(duty) + time.monotonic()
            self._woken.wait(max(0, min(next_at.values()) - time.monotonic()))

    def _attempt(self, duty: Callable[[], float]) -> float:
        try:
            self._services.failover.moved()
            return duty()
        except RedisError as error:
            log.debug("Cannot release holds: %s", error)
            return 1
        except Exception:
            log.exception("Releasing holds failed, and will be tried again.")
            return 5

    def _promote_due(self) -> float:
        """Supervisors claim due holds where they are. Other workers need them pushed to the framework's lists."""
        self._due_at = {queue: self._due_at.get(queue, -math.inf) for queue in self._holds.unserved()}
        for queue, at in self._due_at.items():
            if at <= time.monotonic():
                self._promote(queue)
        return min(1, min(self._due_at.values(), default=math.inf) - time.monotonic())

    def _promote_in_turn(self) -> float:
        """This finds the holds that another process has added, and those whose record is gone."""
        queues = sorted(self._holds.queues())
        for _ in range(min(_IN_TURN, len(queues))):
            self._turn = (self._turn + 1) % len(queues)
            self._promote(queues[self._turn])
        return 1

    def _promote(self, queue: str) -> None:
        moved, due_in = self._holds.promote(queue)
        if due_in == 0 and not moved:
            due_in = 0.25  # what is due cannot be moved, and asking again at once would not change that
        if queue in self._due_at:
            self._due_at[queue] = math.inf if due_in is None else time.monotonic() + due_in

    def _list_orphans(self) -> float:
        return _STEP if list_orphans(self._services) else 2

    def _maintain_failed(self) -> float:
        return _STEP if self._services.failed.maintain() else 2

    def _register(self) -> float:
        self._services.ledger.register()
        return 600

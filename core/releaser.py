"""The threads that end holds, which every kind of Watchbill worker runs."""

import logging
import threading
import time

from redis import RedisError

from watchbill.core.ledger import Holds
from watchbill.core.orphans import list_orphans
from watchbill.core.outage import patiently
from watchbill.core.policies.gatekeeper import Gatekeeper
from watchbill.core.services import Services

log = logging.getLogger("watchbill.holds")

_MOST_GATES = 1000


class Releaser:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._woken, self._stop = threading.Event(), threading.Event()
        self._holds = Holds(services.ledger)
        self._trimmed_at = self._searched_at = float("-inf")

    def start(self) -> None:
        threading.Thread(target=self._keep_gates, name="watchbill-gates", daemon=True).start()
        threading.Thread(target=self._promote, name="watchbill-holds", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()
        self._woken.set()

    def release_now(self) -> None:
        """For a worker that is about to leave for lack of jobs: queue the held ones that could run."""
        gatekeeper = Gatekeeper(self._holds, self._services.guards)
        for gate, _ in self._holds.gates(_MOST_GATES):
            gatekeeper.look(gate)
        for queue in self._holds.queues():
            self._holds.promote(queue)

    def _keep_gates(self) -> None:
        guards = patiently(lambda: self._services.guards)  # finding the store can need Redis
        Gatekeeper(self._holds, guards, on_wake=self._woken.set).run(self._stop)

    def _promote(self) -> None:
        """Supervisors claim due holds where they are. Other workers need them pushed to the framework's lists."""
        while not self._stop.is_set():
            self._woken.clear()
            pause = 1.0
            try:
                self._services.failover.moved()
                for queue in self._holds.queues():
                    moved, soonest = self._holds.promote(queue)
                    pause = 0 if moved else min(pause, max(0, soonest or pause))
                if time.monotonic() - self._searched_at > 2:
                    self._searched_at = time.monotonic()
                    list_orphans(self._services)
                if time.monotonic() - self._trimmed_at > 600:
                    self._services.ledger.register()
                    self._services.failed.trim()
                    self._trimmed_at = time.monotonic()
            except RedisError as error:
                log.debug("Cannot release holds: %s", error)
            except Exception:
                log.exception("Releasing holds failed, and will be tried again.")
            self._woken.wait(pause)

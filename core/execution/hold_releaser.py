"""The threads that end holds, which every kind of Watchbill worker runs."""

import math
import time
from collections.abc import Callable
from functools import cached_property, partial

from watchbill.core.execution.gate_opener import GateOpener
from watchbill.core.execution.lost_own_workers import fail_orphans
from watchbill.core.execution.services import Services
from watchbill.core.ledger import Holds
from watchbill.core.ledger.inbox import Inbox
from watchbill.core.process.loop import Loop, until_second
from watchbill.core.transfer.sending import Sending

_MOST_GATES = 1000
_IN_TURN = 5  # queues that get a look each second although nothing is known to be due there
_STEP = 0.05  # between the steps of a long piece of upkeep


class HoldReleaser:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._holds = Holds(services.ledger)
        self._due_at: dict[str, float] = {}  # for each queue that has holds and no pool
        self._turn = 0
        self._gate_opened = False
        steps = [self._promote_due, self._promote_in_turn, self._fail_orphans, self._maintain_failed, self._register]
        steps.append(self._share_limits)
        broker = services.ledger.broker
        self.sending = Sending(services.failed, broker) if broker else None
        self._inbox = Inbox(services.ledger)
        if broker:
            steps.append(self._give_back_unserved)
        self._holds_loop = Loop(
            "Releasing holds", *(partial(self._on_the_primary, step) for step in steps), after_error=5
        )
        self._gates_loop: Loop = Loop("Opening gates", lambda: self._gate_opener.lead(self._gates_loop))

    def start(self) -> list[Loop]:
        if self.sending:
            self.sending.start()
        return [self._gates_loop.start(), self._holds_loop.start()]

    def release_now(self) -> None:
        """For a worker that is about to leave for lack of jobs: queue the held ones that could run."""
        for gate, _ in self._holds.gates(_MOST_GATES):
            self._gate_opener.look(gate)
        for queue in self._holds.queues():
            self._holds.promote(queue)

    @cached_property
    def _gate_opener(self) -> GateOpener:
        """Made on first use, since finding the store can need Redis."""
        return GateOpener(self._holds, self._services.guards, self._on_gate_opened)

    def _on_gate_opened(self) -> None:
        self._gate_opened = True
        self._holds_loop.wake()

    def _on_the_primary(self, step: Callable[[], float]) -> float:
        self._services.failover.moved()
        return until_second(step())

    def _promote_due(self) -> float:
        """Supervisors claim due holds where they are. Other workers need them pushed to the framework's lists."""
        if self._gate_opened:  # its jobs may be of any queue
            self._gate_opened, self._due_at = False, {}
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
        if moved and self.sending:
            self._inbox.give_back(queue)
        if due_in == 0 and not moved:
            due_in = 0.25  # what is due cannot be moved, and asking again at once would not change that
        if queue in self._due_at:
            self._due_at[queue] = math.inf if due_in is None else time.monotonic() + due_in

    def _give_back_unserved(self) -> float:
        """Only supervisors read an inbox."""
        for queue in self._holds.unserved(self._inbox.queues()):
            self._inbox.give_back(queue)
        return 1

    def _fail_orphans(self) -> float:
        return _STEP if fail_orphans(self._services) else 2

    def _maintain_failed(self) -> float:
        return _STEP if self._services.failed.maintain() else 2

    def _share_limits(self) -> float:
        self._services.guards.share_limits(30)
        return 10

    def _register(self) -> float:
        self._services.ledger.register()
        return 600

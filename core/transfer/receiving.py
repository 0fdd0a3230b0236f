"""Taking from the broker only what a pool is about to need: write it to the inbox, and then acknowledge it."""

import logging
import math
import os
import threading
import time
from collections import deque
from collections.abc import Mapping
from operator import add
from typing import Any

from watchbill.core.errors import UnreachableError
from watchbill.core.figures import count
from watchbill.core.ledger import Ledger
from watchbill.core.ledger.inbox import Inbox
from watchbill.core.process.loop import Loop
from watchbill.core.redis.outage import Contact, Failover
from watchbill.core.transfer.demand import Demand
from watchbill.core.transfer.outage import BrokerOutage
from watchbill.core.transfer.receipts import Receipts
from watchbill.core.transport.broker import Broker, Receiver

log = logging.getLogger("watchbill.pool")

# Quick jobs would wait for the broker's round trips, so the inbox also gets as many as have just passed through it.
# The span must be several round trips of a distant or busy broker, or the pace would never pick up.
QUICK, PACE_SPAN, MOST_AHEAD = 0.1, 0.5, 500
_LOOK_AT_ALL = 0.25
# While the inboxes have this many jobs in hand, messages are left to gather for a moment. Each batch has a fixed cost.
_IN_HAND, _GATHER = 200, 0.015


def wanted(idle: int, just_passed: int) -> int:
    """How many jobs an inbox should have. The one over shows the queue's wait."""
    return idle + 1 + min(just_passed, MOST_AHEAD)


class Receiving:
    """Runs in the sidecar of the pool whose pid is `pool`, and stops when that drains or dies."""

    def __init__(
        self, ledger: Ledger, broker: Broker, declarations: Mapping[str, Any], demand: Demand, pool: int
    ) -> None:
        self._broker, self._declarations, self._demand, self._pool = broker, declarations, demand, pool
        self._inbox, self._failover = Inbox(ledger), Failover(ledger.redis)
        self._store = Contact(f"the store at {ledger.address.endpoint}, so nothing is taken from {broker}")
        self._outage = BrokerOutage(broker, "take jobs from")
        self._lengths: dict[str, int] = {}  # of the inboxes that were not empty
        self._due_at: dict[str, float] = {}
        self._passed: deque[tuple[float, list[int]]] = deque([(0, demand.passed.tolist())])
        self._held = [0] * len(demand.places)  # a counter of the jobs that were not due when they were stored
        self._opened: list[int] = []
        self._all_at = 0.0
        self._connected = threading.Lock()
        self._loop = Loop("Taking jobs from the broker", self._connect, log_traceback=False)

    def start(self) -> None:
        self._loop.start()

    def stop(self, patience: float) -> None:
        self._loop.stop()
        self._connected.acquire(timeout=patience)

    @property
    def _ending(self) -> bool:
        return self._loop.stopped or self._demand.closing or os.getppid() != self._pool

    def _connect(self) -> float:
        if self._ending:
            return 1
        try:
            receiver = self._broker.receiver(self._declarations)
            with self._connected:
                try:
                    self._outage.ended()
                    self._serve(receiver)
                finally:
                    self._forget_backlog()
                    receiver.close()
        except UnreachableError as error:
            self._demand.report("", tried=True)
            return self._outage.pause(error)
        return 1

    def _serve(self, receiver: Receiver) -> None:
        receipts, self._all_at, self._due_at = Receipts(self._inbox), 0, {}
        while not self._ending:
            due_at = self._store.retry_at if self._store.lost else min([self._all_at, *self._due_at.values()])
            arrivals = receiver.receive(max(0, due_at - time.monotonic()), self._demand.fileno())
            self._demand.heard()
            receipts.add(arrivals)
            receipts.settle(receiver.acknowledged())
            self._lengths.update((arrival.queue, 1) for arrival in arrivals)
            if self._write(receiver, receipts):
                self._allow(receiver)
                if arrivals and all(self._lengths.get(arrival.queue, 0) >= _IN_HAND for arrival in arrivals):
                    time.sleep(_GATHER)
            else:
                receiver.keep_queues()
        # Twice, for the messages that were on their way.
        for _ in range(2):
            receiver.finish()
            receipts.add(receiver.receive(0, self._demand.fileno()))
            receipts.settle(receiver.acknowledged(), delay=0)
            self._write(receiver, receipts)
        receiver.finish()

    def _write(self, receiver: Receiver, receipts: Receipts) -> bool:
        """False while Redis is away or full. Nothing is acknowledged then, so the broker soon stops sending."""
        if self._store.lost and time.monotonic() < self._store.retry_at:
            return False
        if self._lengths or receipts.pending or self._store.lost:
            with self._store.attempt():
                self._failover.check()
                stored = receipts.write(self._lengths)
                self._due_at.update(dict.fromkeys(self._lengths, 0))
                self._lengths = {queue: length for queue, length in stored.lengths.items() if length}
                for queue, jobs in stored.held.items():
                    self._held[self._demand.places[queue]] += jobs
                if stored.copies:
                    log.info("Dropped %s that had been stored already", count(stored.copies, "repeated message"))
                receiver.stored()
        if self._store.lost:
            self._forget_backlog()
            self._demand.report("", tried=True)
        return not self._store.lost

    def _allow(self, receiver: Receiver) -> None:
        now, demand = time.monotonic(), self._demand
        idle, opened, passed = demand.idle, demand.open.tolist(), list(map(add, demand.passed, self._held))
        self._passed.append((now, passed))
        while self._passed[1][0] < now - PACE_SPAN:
            self._passed.popleft()
        # A count that was not seen for a while did not change, since the pool wakes us when one does.
        before = self._passed[0][1]
        everything = now >= self._all_at or opened != self._opened
        for queue in demand.places if everything else list(self._due_at):
            place = demand.places[queue]
            room = wanted(idle, passed[place] - before[place]) - self._lengths.get(queue, 0) if opened[place] else 0
            self._due_at[queue] = receiver.allow(queue, max(0, room))
            demand.waiting[place] = receiver.waiting(queue)
            if self._due_at[queue] == math.inf:
                del self._due_at[queue]
        if everything:
            self._all_at, self._opened = now + _LOOK_AT_ALL, opened
            demand.report(" ".join(receiver.problems.values()), tried=any(opened))

    def _forget_backlog(self) -> None:
        """More processes would not help jobs that we cannot take."""
        for place in self._demand.places.values():
            self._demand.waiting[place] = 0

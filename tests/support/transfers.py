"""A ledger whose broker is RabbitMQ, with its jobs moved in and out by hand."""

import contextlib
import socket

from kombu import Queue

from support.ledgers import Bench
from support.waiting import until
from watchbill.core.ledger.inbox import Inbox
from watchbill.core.transfer.receipts import Receipts
from watchbill.core.transfer.sending import flush


class Taker:
    """One connection of a pool's sidecar."""

    def __init__(self, ledger, queue):
        self.queue, self.receipts = queue.name, Receipts(Inbox(ledger))
        self.receiver = ledger.broker.receiver({queue.name: queue})
        self._never = socket.socketpair()
        self.receipts.write([])

    def receive(self, count):
        """Take messages, and neither write nor acknowledge them."""
        arrivals = []

        def more():
            self.receiver.allow(self.queue, count)
            arrivals.extend(self.receiver.receive(0.02, self._never[0].fileno()))
            return len(arrivals) >= count

        until(more, step=0)
        self.receipts.add(arrivals)

    def store(self, count):
        """Take messages and write them. Returns how many were dropped as copies."""
        self.receive(count)
        return self.receipts.write([]).copies

    def acknowledge(self):
        self.receiver.stored()
        self.receiver.finish()
        self.receipts.settle(self.receiver.acknowledged(), delay=0)
        self.receipts.write([])

    def close(self):
        self.receiver.close()
        for end in self._never:
            end.close()


class RabbitBench(Bench):
    def __init__(self, site, rabbit):
        super().__init__(site)
        self.rabbit = rabbit

    def taker(self, queue="q"):
        return contextlib.closing(Taker(self.ledger, Queue(queue) if isinstance(queue, str) else queue))

    def take_all(self, queue="q"):
        if count := self.rabbit.depth(queue):
            with self.taker(queue) as taker:
                taker.store(count)
                taker.acknowledge()

    def send_calls(self, calls, queue="q"):
        sent = super().send_calls(calls, queue)
        until(lambda: self.rabbit.depth(queue) == len(sent))
        self.take_all(queue)
        return sent

    def listed(self):
        assert flush(self.failed) == 0
        self.take_all()
        return super().listed()

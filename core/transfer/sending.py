"""Sending the outbox to the broker. Any number of processes may: each takes some messages for as long as it lives."""

import logging
import threading
import time

from watchbill.core.errors import UnreachableError
from watchbill.core.figures import count
from watchbill.core.ledger import FailedJobs, Failure
from watchbill.core.ledger.outbox import Outbox
from watchbill.core.process.loop import Loop
from watchbill.core.redis.outage import Failover, until_answered
from watchbill.core.transfer.outage import BrokerOutage
from watchbill.core.transport.broker import Broker, Departure, Refusal, Sender

log = logging.getLogger("watchbill.broker")

_TAKEN_FOR = 6
_AFTER_REFUSAL = 2


class Sending:
    def __init__(self, failed: FailedJobs, broker: Broker) -> None:
        self._failed, self._broker, self._ledger = failed, broker, failed.ledger
        self._outbox, self._failover = Outbox(self._ledger), Failover(self._ledger.redis)
        self._listener = self._ledger.address.endpoint.connect(5)
        self._outage = BrokerOutage(broker, "send jobs to")
        self._sender: Sender | None = None
        self._taken: list[str] = []
        self._busy = threading.RLock()
        self._warned_at = float("-inf")
        self._loop = Loop("Sending the outbox", self._step, after_outage=0.25, after_error=1, log_traceback=False)
        # On its own thread, since a broker that is short of memory blocks a publisher for as long as that lasts.
        self._renewal = Loop("Keeping the messages that are being sent", self._renew)

    def start(self) -> "Sending":
        self._loop.start()
        self._renewal.start(1)
        return self

    def stop(self, patience: float = 1) -> None:
        """Lets a batch that is under way be confirmed, so that nobody sends it again."""
        self._loop.stop()
        if self._busy.acquire(timeout=patience):
            try:
                self._disconnect()
            finally:
                self._busy.release()

    def _renew(self) -> float:
        if self._loop.stopped and not self._taken:
            self._renewal.stop()
        self._outbox.postpone(self._taken, _TAKEN_FOR)
        return 1

    def _step(self) -> float:
        with self._busy:
            try:
                if self._loop.stopped or self._send_some():
                    return 0
            except UnreachableError as error:
                self._disconnect()
                return self._outage.pause(error)
            finally:
                if self._loop.stopped:
                    self._disconnect()
        self._outbox.wait(self._listener, 1)
        return 0

    def _send_some(self) -> bool:
        if self._sender:
            self._sender.keep_alive()
        self._failover.check()
        if not (messages := self._outbox.take(_TAKEN_FOR)):
            return False
        outcomes: dict[str, Refusal | None] = {}
        self._taken = [message.id for message in messages]
        try:
            self._sender = self._sender or self._broker.sender()
            self._sender.send(messages, outcomes)
            self._outage.ended()
        except Exception:
            self._disconnect()  # its confirms are no longer counted
            raise
        finally:
            self._taken = []
            until_answered(lambda: self._settle(messages, outcomes))
        return True

    def _settle(self, messages: list[Departure], outcomes: dict[str, Refusal | None]) -> None:
        refused = [(message, refusal) for message in messages if (refusal := outcomes.get(message.id))]
        for message, refusal in refused:
            if refusal.final:
                self._give_up(message, refusal)
            elif time.monotonic() - self._warned_at > 60:
                self._warned_at = time.monotonic()
                log.warning("%s It waits in the outbox, and is sent again.", refusal.reason)
        self._outbox.remove([id for id, refusal in outcomes.items() if refusal is None or refusal.final])
        self._outbox.postpone([message.id for message, refusal in refused if not refusal.final], _AFTER_REFUSAL)
        self._outbox.postpone([message.id for message in messages if message.id not in outcomes], 0)

    def _give_up(self, message: Departure, refusal: Refusal) -> None:
        if refusal.queue is None:
            log.error("A message that is not a job was dropped. %s", refusal.reason)
            return
        info, key = self._ledger.messages.describe(message.item, {}), self._ledger.transport.lists(refusal.queue)[0]
        log.error("%s %s goes to the failed list. %s", info.name, info.id, refusal.reason)
        self._failed.add(refusal.queue, key, message.item, info, Failure("error", "Undeliverable", refusal.reason))

    def _disconnect(self) -> None:
        if self._sender:
            self._sender.close()
            self._sender = None


def flush(failed: FailedJobs, patience: float = 8) -> int:
    """Send what a ledger's outbox has now. Returns how many messages are left if none has gone for `patience`."""
    broker, outbox = failed.ledger.broker, Outbox(failed.ledger)
    if broker is None or not (last := outbox.last(1000)):
        return 0
    sending = Sending(failed, broker).start()
    try:
        fewest, give_up_at = outbox.size(), time.monotonic() + patience
        while outbox.has_any(last):
            if (size := outbox.size()) < fewest:
                fewest, give_up_at = size, time.monotonic() + patience
            elif time.monotonic() > give_up_at:
                return size
            time.sleep(0.02)
        return 0
    finally:
        sending.stop()


def flush_or_warn(failed: FailedJobs) -> None:
    if left := flush(failed, patience=3):
        said = "%s has not taken %s. They wait in the store, for a supervisor or `watchbill release` to send."
        log.warning(said, failed.ledger.broker, count(left, "job"))

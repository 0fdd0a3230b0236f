"""One connection's record of what it has stored, by which a message that comes again is known."""

import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from watchbill.core.ledger.inbox import Entry, Inbox, Stored, Times
from watchbill.core.transport.broker import Arrival

# A replicated queue takes a moment to pass an acknowledgement on to its other nodes.
SETTLE = 2
_ON_THE_WAY = 1
_BATCH_BYTES, _BATCH_ENTRIES = 1 << 20, 1000


class Receipts:
    """A receipt is a message's fingerprint, and a number if this connection has another open for the same bytes."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox, self._name = inbox, uuid.uuid4().hex[:16]
        self._clock_offset: float | None = None  # Redis's clock, less the monotonic one
        self._connected_at = self._looked_at = self._since = time.monotonic()
        self._open: dict[tuple[str, bytes], deque[int]] = defaultdict(deque)
        self._acknowledged: deque[tuple[float, Arrival]] = deque()
        self._unwritten: deque[Entry] = deque()
        self._batch: list[Entry] | None = None  # one that Redis may have written without saying so
        self._number = 0

    def add(self, arrivals: Iterable[Arrival]) -> None:
        """Call it after each look at the connection."""
        if not self.pending:
            self._since = self._looked_at - _ON_THE_WAY
        self._looked_at = time.monotonic()
        for queue, item, fingerprint, redelivered, from_outbox, may_be_early in arrivals:
            terms = self._inbox.terms_of(item) if may_be_early else ""
            if from_outbox:
                self._unwritten.append(Entry(queue, fingerprint, item, "from_outbox", terms))
            else:
                numbers = self._open[queue, fingerprint]
                numbers.append(numbers[-1] + 1 if numbers else 0)
                receipt = b"%b%d" % (fingerprint, numbers[-1])
                self._unwritten.append(Entry(queue, receipt, item, "redelivered" if redelivered else "new", terms))

    def settle(self, acknowledged: Iterable[Arrival], delay: float = SETTLE) -> None:
        now = time.monotonic()
        self._acknowledged.extend((now, arrival) for arrival in acknowledged)
        while self._acknowledged and self._acknowledged[0][0] <= now - delay:
            queue, _, receipt, _, from_outbox, _ = self._acknowledged.popleft()[1]
            if not from_outbox:
                key = queue, receipt
                receipt = b"%b%d" % (receipt, self._open[key].popleft())
                if not self._open[key]:
                    del self._open[key]
            self._unwritten.append(Entry(queue, receipt, b"", "acknowledged"))

    @property
    def pending(self) -> bool:
        """Whether `write` has something to tell Redis."""
        return bool(self._unwritten) or self._batch is not None or self._clock_offset is None

    def write(self, measure: Iterable[str]) -> Stored:
        """Store all that was added. If it raises a RedisError, call it again."""
        copies, held = 0, Counter[str]()
        while True:
            if self._batch is None:
                self._batch, self._number = self._next_batch(), self._number + 1
            last = not self._unwritten
            offset = self._clock_offset
            times = None if offset is None else Times(self._connected_at + offset, self._since + offset)
            stored = self._inbox.store(self._name, self._number, times, self._batch, measure if last else ())
            self._clock_offset = stored.now - time.monotonic()
            self._batch, copies = None, copies + stored.copies
            held.update(stored.held)
            if last:
                return stored._replace(copies=copies, held=held)

    def _next_batch(self) -> list[Entry]:
        batch, size = list[Entry](), 0
        while self._unwritten and size < _BATCH_BYTES and len(batch) < _BATCH_ENTRIES:
            batch.append(self._unwritten.popleft())
            size += len(batch[-1].item)
        return batch

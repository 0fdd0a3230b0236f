"""A broker outside Redis. It keeps the backlog, and core/transfer moves its jobs through the ledger's inbox and outbox.

Every method that talks to the broker raises UnreachableError if the connection fails. Close it then, and open another.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol


class Arrival(NamedTuple):
    queue: str
    item: bytes  # as the connection's MessageFormat reads it
    fingerprint: bytes  # the same each time that this message is delivered, and not for a retry of its job
    redelivered: bool
    from_outbox: bool  # its fingerprint is unique, so any repeat is a copy
    may_be_early: bool = True  # False if it is known to have no due time, which saves reading it


class Departure(NamedTuple):
    id: str  # the same for each copy of a message that had to be sent again
    queue: str  # empty if the message itself says where it goes
    item: bytes


class Refusal(NamedTuple):
    reason: str
    final: bool  # if not, it is worth sending again
    queue: str | None = None  # for a job that must be kept: the queue that it was meant for


class Receiver(Protocol):
    """One connection that takes messages. What it has not acknowledged when it ends is delivered again."""

    @property
    def problems(self) -> Mapping[str, str]:
        """The queues that the broker does not let us read, and why. The others are served meanwhile."""

    def receive(self, timeout: float, wake: int) -> list[Arrival]:
        """Wait for messages, or until the descriptor `wake` can be read."""

    def stored(self) -> None:
        """All that `receive` has returned is in the inbox, and may be acknowledged."""

    def allow(self, queue: str, room: int) -> float:
        """Let at most `room` more messages come. Returns when, by the monotonic clock, to call it again."""

    def keep_queues(self) -> None:
        """In place of `allow` while the store is away: acknowledge nothing, and let no queue expire as unused."""

    def waiting(self, queue: str) -> int:
        """About how many messages the broker has ready, as of the last `allow`."""

    def acknowledged(self) -> list[Arrival]:
        """Those whose acknowledgement the broker has taken since the last call. Their items are left out."""

    def finish(self) -> None:
        """Take no more, and acknowledge all that is stored. Messages that were on their way may still arrive."""

    def close(self) -> None: ...


class Sender(Protocol):
    def send(self, messages: Sequence[Departure], outcomes: dict[str, Refusal | None]) -> None:
        """Wait for the broker's word on each, and note it under its id: None once the broker has it for good."""

    def keep_alive(self) -> None:
        """Called about once a second while there is nothing to send."""

    def close(self) -> None: ...


class Broker(Protocol):
    """Picklable. As text it says what and where it is, without credentials."""

    @property
    def identity(self) -> str:
        """The same for every host that uses this broker, and for no other broker."""

    def check(self) -> None:
        """Raise a WatchbillError unless it answers and lets us in."""

    def receiver(self, declarations: Mapping[str, Any]) -> Receiver:
        """`declarations` are a Runner's."""

    def sender(self) -> Sender: ...

    def depth(self, queue: str) -> int: ...

    def purge(self, queue: str) -> int: ...

"""A broker outside Redis. It keeps the backlog, and jobs pass through an inbox and an outbox in the ledger."""

from typing import Protocol


class Broker(Protocol):
    """Picklable. As text it says what and where it is, without credentials."""

    @property
    def identity(self) -> str:
        """The same for every host that uses this broker, and for no other broker."""

    def check(self) -> None:
        """Raise a WatchbillError, which names the cause, unless it answers and lets us in."""

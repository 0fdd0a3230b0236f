"""A connection of the config, resolved."""

from typing import NamedTuple, Self

from watchbill.core.ledger.address import LedgerAddress
from watchbill.core.redis.no_redis import NO_REDIS
from watchbill.core.transport.broker import Broker
from watchbill.core.transport.protocols import MessageFormat, Transport


class Connection(NamedTuple):
    """It can be pickled, and needs neither the application nor its framework."""

    adapter: str
    transport: Transport
    messages: MessageFormat
    ledger_address: LedgerAddress
    reader: str  # "module:class" of its core.waits.reader.Reader, which only the processes that watch import
    broker: Broker | None = None  # if the backlog is not in Redis; the transport's lists are then an inbox

    @classmethod
    def on_redis(cls, adapter: str, transport: Transport, messages: MessageFormat, reader: str) -> Self:
        """The ledger shares the transport's Redis, so that one script can take a job and record its owner."""
        return cls(
            adapter, transport, messages, LedgerAddress(transport.endpoint, adapter, transport.key_prefix), reader
        )

    @property
    def has_redis(self) -> bool:
        """If not, it can only be watched."""
        return self.ledger_address.endpoint != NO_REDIS

    @property
    def place(self) -> str:
        """Where its backlog is, for a person to read."""
        return str(self.broker or self.transport.endpoint)

"""A connection of the config, resolved."""

from typing import NamedTuple, Self

from watchbill.core.ledger.address import LedgerAddress
from watchbill.core.transport.protocols import MessageFormat, Transport


class Connection(NamedTuple):
    """It can be pickled, and needs neither the application nor its framework."""

    adapter: str
    transport: Transport
    messages: MessageFormat
    ledger_address: LedgerAddress
    reader: str  # "module:class" of its core.waits.reader.Reader, which only the processes that watch import

    @classmethod
    def on_redis(cls, adapter: str, transport: Transport, messages: MessageFormat, reader: str) -> Self:
        """The ledger shares the transport's Redis, so that one script can take a job and record its owner."""
        return cls(
            adapter, transport, messages, LedgerAddress(transport.endpoint, adapter, transport.key_prefix), reader
        )

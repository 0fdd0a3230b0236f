"""Where a ledger is kept."""

from typing import NamedTuple
from urllib.parse import quote

from watchbill.core.redis.endpoint import Endpoint


class LedgerAddress(NamedTuple):
    """It leaves out the connection's name, since renaming a connection must not orphan its held jobs."""

    endpoint: Endpoint
    adapter: str
    scope: str  # tells apart the ledgers of one framework on one Redis

    def prefix(self, namespace: str) -> str:
        return f"{namespace}:{self.adapter}@{quote(self.scope, safe='')}:"

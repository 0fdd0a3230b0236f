"""What the core needs to know about one connection's Redis. Adapters supply it, without their framework."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from redis import Redis

from watchbill.core.job import JobInfo
from watchbill.core.redis.endpoint import Endpoint

if TYPE_CHECKING:
    from watchbill.core.waits.reader import Reader


class Broker(Protocol):
    """A connection, resolved. It can be pickled, and needs neither the application nor its framework."""

    @property
    def name(self) -> str:
        """The connection's name in the config."""

    @property
    def adapter(self) -> str: ...

    @property
    def endpoint(self) -> Endpoint: ...

    @property
    def key_prefix(self) -> str:
        """What the framework puts before its keys."""

    @property
    def changed_keys(self) -> Mapping[str, str]:
        """The framework's key names that the application has changed."""

    @property
    def queues(self) -> tuple[str, ...]:
        """The queues that the application declares."""

    @property
    def dialect(self) -> str:
        """Lua that defines the `framework` table, which core/ledger/lua/shared.lua describes."""

    def lists(self, queue: str) -> list[str]:
        """The keys of the lists that make up a queue, highest priority first."""

    def reader(self, redis: Redis, namespace: str) -> "Reader":
        """What measures this connection's queues. `namespace` is where our own keys are."""

    def describe(self, item: bytes, data: dict[bytes, bytes]) -> JobInfo:
        """Read a list's element, and what the dialect loads beside it. Never raises, never unpickles."""

    def payload(self, item: bytes, data: dict[bytes, bytes]) -> dict[str, Any]:
        """The job for a person to read, as JSON values: `args` and `kwargs` where they can be had safely."""

    def afresh(self, item: bytes) -> bytes:
        """The element to push when a failed job is retried: due now, with all its attempts."""

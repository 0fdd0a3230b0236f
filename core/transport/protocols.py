"""Where a connection's messages wait, and how they are read. Both are picklable, and import no framework."""

from collections.abc import Mapping
from typing import Any, Protocol

from watchbill.core.job import JobInfo
from watchbill.core.redis.endpoint import Endpoint


class Transport(Protocol):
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
        """Lua that defines the `framework` table, which core/ledger/lua/shared/base.lua describes."""

    def lists(self, queue: str) -> list[str]:
        """The keys of the lists that make up a queue, highest priority first."""


class MessageFormat(Protocol):
    def describe(self, item: bytes, data: dict[bytes, bytes]) -> JobInfo:
        """Read a list's element, and what the dialect loads beside it. Never raises, never unpickles."""

    def payload(self, item: bytes, data: dict[bytes, bytes]) -> dict[str, Any]:
        """The job for a person to read, as JSON values: `args` and `kwargs` where they can be had safely."""

    def reset_attempts(self, item: bytes) -> bytes:
        """The element to push when a failed job is retried: due now, with its attempts counted from zero."""

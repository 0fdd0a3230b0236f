"""Noticing jobs on the later servers of a failover list, where Celery sends them while the first is away."""

import contextlib
import math
import time
from collections.abc import Collection

from redis import Redis, RedisError, ResponseError

from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.core.redis.endpoint import Endpoint

_EVERY = 5  # seconds between looks, since a server that is down can hold a sample up
_TIMEOUT = 1


class OtherServers:
    def __init__(self, transport: CeleryTransport, watched: Redis) -> None:
        self._transport, self._watched = transport, watched
        self._clients = [(endpoint, endpoint.connect(_TIMEOUT)) for endpoint in transport.other_servers]
        self._found: dict[str, str] = {}
        self._looked_at = -math.inf

    def unread(self, queues: Collection[str], thorough: bool) -> dict[str, str]:
        """For each queue that may have jobs on another server, why its wait is not known."""
        if thorough or time.monotonic() - self._looked_at > _EVERY:
            self._found = {}
            for endpoint, redis in self._clients:
                why = (
                    f"jobs are on {endpoint}, a later server in broker_url's failover list, which is not watched. "
                    "Give each server a connection with its own url, and set [store] url"
                )
                with contextlib.suppress(RedisError):  # then producers cannot reach it either
                    if not self._has_the_same_jobs(endpoint, redis):
                        self._found |= dict.fromkeys(self._with_jobs(redis, queues), why)
            self._looked_at = time.monotonic()
        return self._found

    def _has_the_same_jobs(self, endpoint: Endpoint, redis: Redis) -> bool:
        """A replica of the watched server does, and so does that server behind a second address."""
        try:
            theirs, ours = (each.info("replication").get("master_replid") for each in (redis, self._watched))
        except ResponseError:  # no right to ask
            return False
        return bool(ours) and (theirs, endpoint.db) == (ours, self._transport.endpoint.db)

    def _with_jobs(self, redis: Redis, queues: Collection[str]) -> list[str]:
        with redis.pipeline(transaction=False) as pipe:
            pipe.exists(self._transport.key_prefix + self._transport.unacked_key)
            for queue in queues:
                pipe.exists(*self._transport.lists(queue))
            prefetched, *listed = pipe.execute()
        return [queue for queue, has_jobs in zip(queues, listed, strict=True) if has_jobs or prefetched]

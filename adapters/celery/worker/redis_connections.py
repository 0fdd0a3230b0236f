"""Celery's Redis connections under a supervisor: they follow a failover by name, and declare on a full Redis."""

from typing import Any

from celery.backends.redis import RedisBackend
from kombu.transport.redis import Channel, QoS
from redis import RedisError

from watchbill.adapters.loading.patching import Args, Kwargs, wrap
from watchbill.core.redis import demotion, full_redis


def install() -> None:
    wrap(Channel, "_get_pool", _follow_failovers)
    wrap(RedisBackend, "_get_pool", _follow_failovers)
    wrap(Channel, "_queue_bind", _bind)
    wrap(Channel, "_size", _size)
    # Both begin with a write. Refused that, the first would end the sidecar and the second log a traceback each second.
    wrap(QoS, "restore_visible", _unless_full)
    if hasattr(Channel, "maybe_refresh_binding_expiry"):
        wrap(Channel, "maybe_refresh_binding_expiry", _unless_full)


def _follow_failovers(get_pool: Any, owner: Any, args: Args, kwargs: Kwargs) -> Any:
    pool = get_pool(*args, **kwargs)
    pool.connection_class = demotion.following(pool.connection_class)
    return pool


def _bind(bind: Any, channel: Any, args: Args, kwargs: Kwargs) -> Any:
    """kombu declares a queue before it first sends to it or listens on it, which a full Redis would refuse."""
    try:
        return bind(*args, **kwargs)
    except RedisError as error:
        if not full_redis.is_full(error):
            raise
    exchange, *binding = args
    member = channel.sep.join(part or "" for part in binding)
    tables = [channel.keyprefix_queue]
    if hasattr(channel, "keyprefix_binding_permanent") and binding[-1] not in channel._expires:
        tables.append(channel.keyprefix_binding_permanent)
    with channel.conn_or_acquire() as client:
        return full_redis.force(client, [("SADD", channel.global_keyprefix + key % exchange, member) for key in tables])


def _size(size: Any, channel: Any, args: Args, kwargs: Kwargs) -> Any:
    """Declaring also counts the queue's jobs, in a transaction. A full Redis refuses those even if they only read."""
    try:
        return size(*args, **kwargs)
    except RedisError as error:
        if not full_redis.is_full(error):
            raise
    with channel.conn_or_acquire() as client:
        return sum(client.llen(channel._q_for_pri(args[0], step)) for step in channel.priority_steps)


def _unless_full(upkeep: Any, owner: Any, args: Args, kwargs: Kwargs) -> None:
    try:
        upkeep(*args, **kwargs)
    except RedisError as error:
        if not full_redis.is_full(error):
            raise

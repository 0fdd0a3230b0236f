"""Whether a Redis may be the only record of jobs that have left their broker."""

import logging

from redis import Redis, ResponseError

log = logging.getLogger("watchbill.redis")


def weakness(redis: Redis) -> str | None:
    """How it could lose them, and the fix. None if it could not, or does not say."""
    try:
        facts = redis.info()
    except ResponseError:
        log.warning("The store refuses INFO, so it is not known whether it evicts keys or keeps them over a restart")
        return None
    found, policy = [], facts.get("maxmemory_policy", "noeviction")
    # Idempotency keys have an expiry, so the volatile policies evict them too.
    if policy.startswith("allkeys") or (policy != "noeviction" and facts.get("maxmemory")):
        found.append(f"It may evict keys, since its maxmemory-policy is {policy}. Set `maxmemory-policy noeviction`.")
    # Just after a failover, the replica that Sentinel knows of is still away.
    replicated = facts.get("connected_slaves") or hasattr(redis.connection_pool, "sentinel_manager")
    if facts.get("aof_enabled") == 0 and not replicated:
        found.append("A restart would lose its latest writes. Set `appendonly yes`, or give it a replica.")
    return " ".join(found) or None

"""Where an application's own Redis client points."""

from redis import Redis, SSLConnection

from watchbill.core.redis.endpoint import Endpoint


def endpoint_of(client: Redis) -> Endpoint:
    pool = client.connection_pool
    options = {**pool.connection_kwargs, "ssl": issubclass(pool.connection_class, SSLConnection)}
    if manager := getattr(pool, "sentinel_manager", None):
        asked = [sentinel.connection_pool.connection_kwargs for sentinel in manager.sentinels]
        hosts = [(each["host"], each["port"]) for each in asked]
        return Endpoint.from_sentinels(hosts, pool.service_name, options, manager.sentinel_kwargs)
    return Endpoint.from_options(options)

"""Guards on a test's own Redis, without any worker."""

import itertools

from watchbill.core.config import Config
from watchbill.core.endpoint import Endpoint
from watchbill.core.policies.guards import Call, Guards
from watchbill.core.policies.policy import Policy
from watchbill.core.store import Store

_serial = itertools.count()
PREFIX = "watchbill:guards:"


def config_of(url="redis://unused.invalid", **tables):
    return Config.model_validate({"connections": {"main": {"adapter": "rq", "url": url}}, **tables})


def guards_on(server, **tables):
    return Guards(Store(Endpoint.from_url(server.url)), config_of(server.url, **tables))


def job(account=1, amount=5):
    pass


def call(policy=None, *args, **fields):
    serial = next(_serial)
    defaults = {"token": f"t{serial}", "owner": "host", "id": f"job{serial}", "name": "charge", "kwargs": {}}
    return Call(**{**defaults, **fields}, policy=policy or Policy(), func=job, args=args)


def silence(server, owner, *, redis_was_up=True):
    """Make it so that an owner has not been heard for an hour."""
    now = server.client.time()[0]
    server.client.zadd(f"{PREFIX}owners", {owner: now - 3600})
    last = now + 1 if redis_was_up else now - 3600
    server.client.hset(f"{PREFIX}contact", mapping={"since": now - 7200, "last": last})


def keys_without_expiry(server):
    return [key for key in server.client.scan_iter(f"{PREFIX}*") if server.client.ttl(key) == -1]

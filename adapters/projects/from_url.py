"""Finding the ledgers on a Redis from its URL alone, with no config and no application."""

import json

from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.core.config import Config
from watchbill.core.connection import Connection
from watchbill.core.project import Project
from watchbill.core.redis.endpoint import Endpoint


def project_at(url: str, namespace: str) -> Project | None:
    """None if Watchbill has kept no job there."""
    endpoint = Endpoint.from_url(url)
    endpoint.check()
    brokers: dict[str, Connection] = {}
    for entry in endpoint.connect().hvals(f"{namespace}:ledgers"):
        adapter, prefix, *later = json.loads(entry)
        name = f"{adapter}-{len(brokers) + 1}"
        brokers[name] = (
            CeleryTransport(endpoint, prefix) if adapter == "celery" else RQTransport(endpoint, prefix, (), *later[:1])
        ).connection()
    if not brokers:
        return None
    connections = {name: {"adapter": broker.adapter, "url": url} for name, broker in brokers.items()}
    project = Project(Config.model_validate({"connections": connections, "store": {"namespace": namespace}}), brokers)
    project.check()
    return project

"""Finding the ledgers on a Redis from its URL alone, with no config and no application."""

from watchbill.adapters import registry
from watchbill.core.config import Config
from watchbill.core.ledger.ledger import registered
from watchbill.core.project import Project
from watchbill.core.redis.endpoint import Endpoint


def project_at(url: str, namespace: str) -> Project | None:
    """None if Watchbill has kept no job there."""
    endpoint = Endpoint.from_url(url)
    endpoint.check()
    found = {
        f"{adapter}-{number}": registry.module(adapter, "application").connection_at(endpoint, prefix, changed_keys)
        for number, (adapter, prefix, changed_keys) in enumerate(registered(endpoint.connect(), namespace), 1)
    }
    if not found:
        return None
    tables = {name: {"adapter": each.adapter, "url": url} for name, each in found.items()}
    project = Project(Config.model_validate({"connections": tables, "store": {"namespace": namespace}}), found)
    project.check()
    return project

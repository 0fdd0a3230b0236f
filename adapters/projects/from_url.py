"""Finding the ledgers on a Redis from its URL alone, with no config and no application."""

import logging

from watchbill.adapters import registry
from watchbill.core.config import Config
from watchbill.core.errors import ConfigError
from watchbill.core.ledger.ledger import left_behind, registered
from watchbill.core.project import Project
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.transfer.stores import how_to_release


def project_at(url: str, namespace: str) -> Project | None:
    """None if Watchbill has kept no job there."""
    endpoint = Endpoint.from_url(url)
    endpoint.check()
    found = {
        f"{adapter}-{number}": registry.module(adapter, "application").connection_at(endpoint, prefix, changed_keys)
        for number, (adapter, prefix, changed_keys) in enumerate(registered(endpoint.connect(), namespace), 1)
    }
    if elsewhere := " ".join(map(how_to_release, sorted(left_behind(endpoint.connect(), namespace)))):
        if not found:
            raise ConfigError(elsewhere)
        logging.getLogger("watchbill.ledger").warning("%s", elsewhere)
    if not found:
        return None
    tables = {name: {"adapter": each.adapter, "url": url} for name, each in found.items()}
    project = Project(Config.model_validate({"connections": tables, "store": {"namespace": namespace}}), found)
    project.check()
    return project

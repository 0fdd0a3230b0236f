"""Failing a keyed job whose whole worker died, on the user's own workers, where no claim records it.

The job leaves a receipt with its key. If its owner goes silent, any worker of ours builds the failed job from that.
"""

import json
import logging
from typing import Any

from watchbill.core.execution.services import Services
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Failure
from watchbill.core.policies.guards import Orphan
from watchbill.core.policies.verdicts import Receipt
from watchbill.core.project import Project

log = logging.getLogger("watchbill.worker")

_LOST = "Its worker went silent for a whole lease."


def receipt_for(services: Services, queue: str, key: str, item: bytes, info: JobInfo, tags: tuple[str, ...]) -> Receipt:
    head = {"queue": queue, "list": key, "id": info.id, "name": info.name, "retries": info.retries, "tags": tags}
    head["ledger"] = _address(services.project, services.connection)
    return Receipt(_place(services.project, services.connection), json.dumps(head).encode() + b"\n" + item)


def fail_orphans(services: Services) -> bool:
    """Add a few to the failed list. True if there may be more."""
    found = False
    for orphan in services.guards.orphans(_place(services.project, services.connection)):
        if not orphan.head:
            if services.guards.drop_orphan(orphan):
                log.warning("A job's worker went silent, and its receipt is gone from Redis, so it cannot be kept.")
        elif _is_ours(services, orphan.place, head := json.loads(orphan.head)):
            _fail(services, orphan, head)
            found = True
    return found


def _fail(services: Services, orphan: Orphan, head: dict[str, Any]) -> None:
    if receipt := services.guards.receipt(orphan):
        info, item = JobInfo(head["id"], head["name"], retries=head["retries"]), receipt.partition(b"\n")[2]
        services.failed.add(head["queue"], head["list"], item, info, _failure(orphan.key), tuple(head["tags"]))
        services.guards.drop_orphan(orphan)


def _is_ours(services: Services, place: str, head: dict[str, Any]) -> bool:
    """By the ledger's address, which outlasts a rename; else by the connection's name, which outlasts a move."""
    project, queue = services.project, head["queue"]
    if owners := [name for name in project.connections if _address(project, name) == head.get("ledger")]:
        return services.connection in owners
    if owners := [name for name in project.connections if _place(project, name) == place]:
        return services.connection in owners
    if "ledger" in head:
        return False  # it is of a connection that this host's config does not have
    # An earlier release wrote no address, so its queue must tell.
    alike = {
        name: (bool(project.config.supervisors_of(name, queue)), queue in each.transport.queues)
        for name, each in project.connections.items()
        if place.startswith(f"{each.adapter}:") and head["list"] in each.transport.lists(queue)
    }
    return services.connection == max(alike, key=alike.__getitem__, default=None)


def _failure(key_in_doubt: str) -> Failure:
    if key_in_doubt:
        return Failure("in_doubt", "InDoubt", f"{_LOST} Nobody knows whether it took effect.", key=key_in_doubt)
    return Failure("crashed", "HostLost", _LOST)


def _place(project: Project, connection: str) -> str:
    return f"{project.connections[connection].adapter}:{connection}"


def _address(project: Project, connection: str) -> str:
    endpoint = project.ledger(connection).address.endpoint
    return f"{endpoint.server}/{endpoint.db} {project.ledger(connection).prefix}"

"""Deciding about failed jobs, across connections. A decision about a job in doubt is one about its key too."""

from collections.abc import Iterable, Iterator
from heapq import merge

from watchbill.core.ledger import FailedJob, Filter
from watchbill.core.policies.guards import Guards
from watchbill.core.project import Project


def matching(project: Project, where: Filter, connection: str | None = None) -> Iterator[FailedJob]:
    """Newest first."""
    lists = [project.failed(name).matching(where) for name in ledgers(project, connection)]
    return merge(*lists, key=lambda job: -job.failed_at)


def find(project: Project, id: str, connection: str | None = None) -> FailedJob | None:
    return next((job for name in ledgers(project, connection) if (job := project.failed(name).get(id))), None)


def retry(project: Project, jobs: Iterable[FailedJob]) -> int:
    """Queue them again, oldest first. Returns how many."""
    guards, count = Guards(project.store, project.config), 0
    for job in sorted(jobs, key=lambda job: job.failed_at):
        if job.key:
            guards.decide(job.key, False, job.id)
        count += project.failed(job.connection).retry(job.id)
    return count


def forget(project: Project, jobs: Iterable[FailedJob]) -> int:
    guards, count = Guards(project.store, project.config), 0
    for job in jobs:
        if job.key:
            guards.decide(job.key, True, job.id)
        count += project.failed(job.connection).forget(job.id)
    return count


def ledgers(project: Project, connection: str | None = None) -> list[str]:
    """Connections that share a database and a prefix share a ledger, which must be read once."""
    if connection:
        return [connection]
    places = {
        (str(broker.endpoint), project.ledger(name).prefix): name for name, broker in reversed(project.brokers.items())
    }
    return list(places.values())

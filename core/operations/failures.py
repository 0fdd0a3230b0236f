"""Deciding about failed jobs, across connections. A decision about a job in doubt is one about its key too."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from heapq import merge

from watchbill.core.figures import count, size
from watchbill.core.ledger import FailedJob, Filter
from watchbill.core.ledger.failed import Usage
from watchbill.core.masking import Masker
from watchbill.core.policies.guards import Guards
from watchbill.core.project import Project


def matching(project: Project, where: Filter, connection: str | None = None) -> Iterator[FailedJob]:
    """Newest first."""
    lists = [project.failed(name).matching(where) for name in ledgers(project, connection)]
    return merge(*lists, key=lambda job: -job.failed_at)


def find(project: Project, id: str, connection: str | None = None) -> FailedJob | None:
    return next((job for name in ledgers(project, connection) if (job := project.failed(name).get(id))), None)


def masked(project: Project, masker: Masker, job: FailedJob) -> FailedJob:
    """Fit to be shown, and no longer to decide with."""
    key = job.key
    if key:
        _, payload = project.failed(job.connection).details(job.id) or ("", None)
        key = masker.key(job.job, key, payload)
    return replace(job, error=masker.text(job.error), tags=[masker.text(tag) for tag in job.tags], key=key)


def losses(usage: Usage) -> str:
    """What a failed list has lost or is about to, in sentences. Empty if nothing."""
    said = []
    if usage.overfull:
        said.append(
            f"Crashed and in-doubt jobs alone take {size(usage.awaiting_bytes)}, past [failed] max_mb "
            f"({size(usage.max_bytes)}), so no other failed job is kept."
        )
    limits = {"max_mb": f"max_mb ({size(usage.max_bytes)})"}
    if evicted := [f"{count(n, 'job')} by {limits.get(name, name)}" for name, n in usage.evicted.items() if n]:
        last = usage.evicted_at and f" Room last ran out at {datetime.fromtimestamp(usage.evicted_at, UTC):%F %R} UTC."
        said.append(f"The limits in [failed] have evicted {', '.join(evicted)}.{last or ''}")
    if usage.missing:
        said.append(f"{count(usage.missing, 'failed job')} went missing: deleted, or evicted by Redis itself.")
    return " ".join(said)


def all_losses(project: Project, connection: str | None = None) -> list[str]:
    found = {name: losses(project.failed(name).usage()) for name in ledgers(project, connection)}
    return [f"{name}: {text}" if len(project.connections) > 1 else text for name, text in found.items() if text]


def retry(project: Project, jobs: Iterable[FailedJob]) -> int:
    """Queue them again, oldest first. Returns how many."""
    guards, changed = Guards(project.store, project.config), 0
    for job in sorted(jobs, key=lambda job: job.failed_at):
        if job.key:
            guards.decide(job.key, False, job.id)
        changed += project.failed(job.connection).retry(job.id)
    return changed


def forget(project: Project, jobs: Iterable[FailedJob]) -> int:
    guards, changed = Guards(project.store, project.config), 0
    for job in jobs:
        if job.key:
            guards.decide(job.key, True, job.id)
        changed += project.failed(job.connection).forget(job.id)
    return changed


def ledgers(project: Project, connection: str | None = None) -> list[str]:
    """Connections that share a database and a prefix share a ledger, which must be read once."""
    if connection:
        return [connection]
    places = {
        (str(project.ledger(name).address.endpoint), project.ledger(name).prefix): name
        for name in reversed(project.connections)
    }
    return list(places.values())

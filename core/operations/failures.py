"""Deciding about failed jobs, across connections. A decision about a job in doubt is one about its key too."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from heapq import merge
from itertools import islice
from typing import NamedTuple

from watchbill.core.figures import count, size
from watchbill.core.groups.progress import Groups
from watchbill.core.history import History
from watchbill.core.job import JobRun, Outcome
from watchbill.core.ledger import FailedJob, Filter
from watchbill.core.ledger.failed import Usage
from watchbill.core.masking import Masker
from watchbill.core.metrics import Recorder
from watchbill.core.policies.guards import Guards
from watchbill.core.policies.verdicts import DUPLICATE_IN_DOUBT
from watchbill.core.project import Project
from watchbill.core.transfer.sending import flush_or_warn

_IN_DOUBT = Filter(reason="in_doubt")


class Decided(NamedTuple):
    jobs: int  # of those that were named, how many were still in the failed list
    duplicates: int  # other jobs that were settled with them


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


def log_entry(retried: bool, job: FailedJob, duplicates: int) -> tuple[str, str]:
    """A decision about one job, as the activity log's action and target."""
    target = f"{job.job} {job.id}" + (f", and {count(duplicates, 'duplicate')}" if duplicates else "")
    if job.reason != "in_doubt":
        return "retry" if retried else "forget", target
    return ("retry", f"{target}: it did not happen") if retried else ("mark_done", f"{target}: it happened")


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


def is_duplicate(job: FailedJob) -> bool:
    """Whether it never ran, because another job had left its key in doubt."""
    return job.error == DUPLICATE_IN_DOUBT


def with_original(project: Project, job: FailedJob) -> list[FailedJob]:
    """A duplicate comes after the job that it repeats, if that is in the failed list."""
    if not is_duplicate(job):
        return [job]
    same_key = (other for other in matching(project, _IN_DOUBT) if other.key == job.key and not is_duplicate(other))
    return [*islice((other for other in same_key if other.failed_at < job.failed_at), 1), job]


def succeeded_since(project: Project, jobs: list[FailedJob]) -> set[tuple[str, str]]:
    """The connection and id of those that were sent again and succeeded. A job in doubt is guarded by its key."""
    names = [(job.connection, job.id) for job in jobs if job.reason != "in_doubt"]
    states = History(project.store, project.config).last_states(names)
    return {name for name, state in zip(names, states, strict=True) if state == "done"}


def retry(project: Project, jobs: Iterable[FailedJob]) -> Decided:
    """Queue them again, oldest first. The duplicates of a job in doubt follow it, and the key lets only one run."""
    decided = _decide(project, jobs, happened=False)
    for name in ledgers(project) if decided.jobs else ():
        flush_or_warn(project.failed(name))
    return decided


def forget(project: Project, jobs: Iterable[FailedJob]) -> Decided:
    """Remove them. A job in doubt then counts as done, so its duplicates go too."""
    return _decide(project, jobs, happened=True)


def _decide(project: Project, jobs: Iterable[FailedJob], happened: bool) -> Decided:
    guards, recorder = Guards(project.store, project.config), Recorder(project.store, project.config)

    def remove(job: FailedJob) -> bool:
        began = time.monotonic()
        if removed := _forget_one(project, job) if happened else project.failed(job.connection).retry(job.id):
            outcome: Outcome = "retried" if not happened else "done" if job.reason == "in_doubt" else "failed"
            place, ago = (job.connection, job.queue, job.job, job.id), time.monotonic() - began
            recorder.add(JobRun(*place, outcome, None, None, attempt=0, ended_ago=ago))
        return removed

    changed, settled_keys = 0, set()
    for job in sorted(jobs, key=lambda job: job.failed_at):
        done = job.key and guards.decide(job.key, happened, job.id)
        removed = remove(job)
        changed += removed
        if removed and changed % 200 == 0:
            recorder.flush()
        if job.key and (done if happened else removed):
            settled_keys.add(job.key)
    doubted = matching(project, _IN_DOUBT) if settled_keys else []
    duplicates = [job for job in doubted if job.key in settled_keys and is_duplicate(job)]
    decided = Decided(changed, sum(map(remove, reversed(duplicates))))
    recorder.flush()
    return decided


def _forget_one(project: Project, job: FailedJob) -> bool:
    listed = project.failed(job.connection)
    info = listed.describe(job.id) if job.reason == "in_doubt" else None
    forgotten = listed.forget(job.id)
    if forgotten and info:
        run = JobRun(job.connection, job.queue, job.job, info.id, "done", None, None)
        Groups(project.store).correct(replace(run, group=info.group, group_role=info.group_role))
    return forgotten


def ledgers(project: Project, connection: str | None = None) -> list[str]:
    """Connections that share a database and a prefix share a ledger, which must be read once."""
    if connection:
        return [connection]
    places = {
        (str(project.ledger(name).address.endpoint), project.ledger(name).prefix): name
        for name in reversed(project.connections)
    }
    return list(places.values())

"""Gathering the facts, and running every check on them."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from watchbill.adapters import registry
from watchbill.adapters.doctor import alerting, brokers, memory, queues, retries, servers, timeouts
from watchbill.adapters.doctor.facts import Facts
from watchbill.adapters.doctor.schedules import examine_schedules
from watchbill.adapters.protocol.facts import Job
from watchbill.adapters.protocol.finding import Finding, Severity
from watchbill.core.config.globs import matches
from watchbill.core.errors import UnreachableError
from watchbill.core.ledger import Filter
from watchbill.core.ledger.unsorted import Unsorted
from watchbill.core.metrics import Metrics
from watchbill.core.metrics.cells import OTHER_JOBS
from watchbill.core.project import Project
from watchbill.core.status import Status
from watchbill.core.waits import read_status

SPAN = 3600
MAX_QUEUES = 200  # whose jobs and history are read, the deepest first
MAX_FAILED = 500

_CHECKS = (*timeouts.CHECKS, *queues.CHECKS, *retries.CHECKS, *servers.CHECKS, *memory.CHECKS)


def examine(project: Project) -> list[Finding]:
    """Gravest first. Imports the application's jobs. Raises WatchbillError if it cannot look."""
    status = read_status(project)
    if status.unreachable:
        raise UnreachableError(next(iter(status.unreachable.values())))
    gathered = [_gather(project, name, status) for name in project.connections]
    found = [finding for facts in gathered for check in _CHECKS for finding in check(facts)]
    found += [*queues.over_downstream(gathered), *retries.broken_policies(gathered)]
    for adapter in dict.fromkeys(each.adapter for each in project.connections.values()):
        found += registry.module(adapter, "doctor").own_findings()
    found += [finding for facts in gathered for finding in facts.framework.findings]
    found += [*alerting.undeliverable(project), *brokers.examine_brokers(project, status)]
    installed = {facts.connection for facts in gathered if any(each.installed for each in facts.framework.workers)}
    found += examine_schedules(project, status, installed)
    if project.has_store:
        found += _examine_redis(project)
    return sorted(dict.fromkeys(found), key=lambda finding: get_args(Severity).index(finding.severity))


def _examine_redis(project: Project) -> Iterator[Finding]:
    yield from memory.examine_memory(project)
    clients = {project.ledger(name).address.endpoint.server: project.redis(name) for name in project.connections}
    for server, redis in {project.store.endpoint.server: project.store.redis, **clients}.items():
        yield from servers.examine_server(redis, server)


def _gather(project: Project, connection: str, status: Status) -> Facts:
    rows = {row.queue: row for row in status.queues if row.connection == connection}
    deepest = sorted(rows, key=lambda queue: -(rows[queue].depth or 0))[:MAX_QUEUES]
    filled = [queue for queue in deepest if rows[queue].depth]
    metrics = Metrics(project)
    runs = {queue: metrics.jobs(connection, queue, SPAN) for queue in deepest}
    framework = registry.module(project.connections[connection].adapter, "doctor").gather(project, connection, filled)
    if not framework.complete:
        # The framework cannot name every job, so add those that have run, and the patterns of the config.
        known = {job.name for job in framework.jobs}
        seen = {job for jobs in runs.values() for job in jobs} - known - {OTHER_JOBS}
        framework.jobs += [Job(name) for name in sorted(seen)]
        matched = {pattern for name in known | seen for pattern in matches(project.config.jobs, name)}
        framework.jobs += [Job(pattern) for pattern in project.config.jobs if pattern not in matched]
    hosts = Counter(state.name for state in status.supervisors if not state.silent)
    pages = [project.failed(connection).page(Filter(reason=each), limit=MAX_FAILED) for each in ("error", "crashed")]
    failed = [job for jobs, _ in pages for job in jobs]
    return Facts(project.config, connection, framework, rows, runs, failed, hosts, _ahead(project, connection, filled))


def _ahead(project: Project, connection: str, filled: list[str]) -> float:
    ledger = project.ledger(connection)
    keys = [key for queue in filled for key in ledger.transport.lists(queue)]
    heads = (job for key in keys for job in Unsorted(ledger).in_list(key, 5))
    stamps = [ledger.messages.describe(job.item, job.data).enqueued_at or 0 for job in heads]
    return max(stamps, default=0) - float(ledger.redis.time()[0] + 1)

"""How much of Redis's memory is Watchbill's, and what has been lost for lack of room."""

import contextlib
from collections.abc import Iterator

from redis import Redis, ResponseError

from watchbill.adapters.doctor.facts import Facts
from watchbill.adapters.protocol.finding import Finding, listing
from watchbill.core.figures import count, size
from watchbill.core.operations import failures
from watchbill.core.policies.guards import Guards
from watchbill.core.project import Project
from watchbill.core.redis.store import for_each

SAMPLE = 10_000  # keys of each database
STEP = 250
_SAMPLES = 20  # elements of each key
NEGLIGIBLE = 256 * 1024


def examine_memory(project: Project) -> Iterator[Finding]:
    databases = {project.store.endpoint.server: {project.store.endpoint.db: (project.store.redis, 0)}}
    for name in failures.ledgers(project):
        endpoint, usage = project.ledger(name).address.endpoint, project.failed(name).usage()
        on_server = databases.setdefault(endpoint.server, {})
        on_server[endpoint.db] = project.redis(name), on_server.get(endpoint.db, (None, 0))[1] + usage.used_bytes
        if losses := failures.losses(usage):
            yield Finding(
                code="failed_list",
                severity="error" if usage.overfull else "warning" if usage.evicted_at or usage.missing else "info",
                message=f"The failed list of {name} takes {size(usage.used_bytes)}. {losses}",
                fix="Retry or forget failed jobs, or raise the limit in [failed].",
            )
    for server, each in databases.items():
        yield from _share(server, list(each.values()), project.config.store.namespace)
    if evicted := Guards(project.store, project.config).evicted_results():
        yield Finding(
            code="results_evicted",
            severity="warning",
            message=f"Lack of room evicted {count(evicted, 'result')} of jobs with an idempotency key. The keys still "
            "hold, but their duplicates get None.",
            fix="Return less from those jobs, or lower their idempotency_ttl.",
        )


def _share(server: str, databases: list[tuple[Redis, int]], namespace: str) -> Iterator[Finding]:
    """Each database comes with the bytes of its failed lists, which are known without asking."""
    info: dict[str, int] = {}
    failed = ours = sum(known for _, known in databases)
    prefix, whose = f"{namespace}:".encode(), "Watchbill's failed lists alone take"
    # Hosted servers may forbid either command.
    with contextlib.suppress(ResponseError):
        info = databases[0][0].info("memory")
    with contextlib.suppress(ResponseError):
        ours, whose = sum(_estimate(redis, prefix) for redis, _ in databases), "Watchbill's keys take"
    used, most = info.get("used_memory"), info.get("maxmemory")
    if not most and ours < NEGLIGIBLE:
        return
    share = f", {min(1, ours / used):.0%} of the {size(used)} in use" if used else ""
    yield Finding(
        code="memory_share",
        severity="warning" if most and ours > most / 2 else "info",
        message=f"{whose} about {size(ours)} of the memory of Redis at {server}{share}"
        f"{f', under a maxmemory of {size(most)}' if most else ''}. Failed jobs count for {size(failed)}.",
        fix="To use less, lower max_mb in [failed] and [metrics], or idempotency_ttl. Held jobs are never dropped.",
    )


def _estimate(redis: Redis, prefix: bytes) -> int:
    """SCAN goes in the order of the keys' hashes, so its first keys are a fair sample."""
    cursor = seen = total = 0
    while seen < SAMPLE:
        cursor, keys = redis.scan(cursor, count=STEP)
        ours = (key for key in keys if key.startswith(prefix))
        total += sum(filter(None, for_each(redis, "memory_usage", ours, _SAMPLES)))
        seen += len(keys)
        if not cursor:
            return total
    return round(total * int(redis.dbsize()) / seen)


def missing_records(facts: Facts) -> Iterator[Finding]:
    if missing := {name: queue.missing for name, queue in facts.queues.items() if queue.missing}:
        yield Finding(
            code="missing_records",
            severity="warning",
            message=f"{count(sum(missing.values()), 'job')} of {listing(missing)} on {facts.connection} never ran: "
            "Redis no longer had the record when its turn came. The workers' log has each id.",
            fix="Set maxmemory-policy noeviction, and look for what deletes keys or gives jobs a short ttl.",
        )


CHECKS = (missing_records,)

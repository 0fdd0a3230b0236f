"""Queues that are served by nobody, by too many, or by the wrong workers."""

import math
from collections.abc import Iterator

from watchbill.adapters.doctor.facts import Facts
from watchbill.adapters.protocol.finding import Finding, listing
from watchbill.core.config.globs import matches
from watchbill.core.figures import count, seconds

SLOW_S = 1  # a job shorter than this holds nobody up for long
SLOWER_BY = 10


def unserved(facts: Facts) -> Iterator[Finding]:
    framework, supervised = facts.framework, set(facts.config.supervised_queues(facts.connection))
    served = supervised | {queue for worker in framework.workers for queue in worker.queues}
    # A busy solo worker answers no questions, and another config may serve the queue: both show in its status.
    served |= {name for name, row in facts.queues.items() if row.processes or row.running}
    waiting = {name: row.depth or row.held for name, row in facts.queues.items() if row.depth or row.held}
    # With no worker at all, as before a first deploy, an empty queue says nothing.
    expected = [*framework.routed, *framework.declared] if served else []
    for queue in dict.fromkeys([*waiting, *expected]):
        if queue in served:
            continue
        muted = not facts.config.threshold(facts.connection, queue)
        if queue in waiting:
            why, grave = f"It holds {count(waiting[queue] or 0, 'job')}.", not muted
        elif queue in framework.routed:
            why, grave = "The application routes jobs to it.", bool(supervised) and not muted
        else:
            why, grave = "The application declares it.", False
        yield Finding(
            code="unserved_queue",
            severity="error" if grave else "warning",
            message=f"No supervisor or running worker serves the queue {queue} of {facts.connection}. {why}",
            fix=f'Add "{queue}" to a supervisor\'s queues, or start a worker on it.',
        )


def mixed(facts: Facts) -> Iterator[Finding]:
    for queue, runs in facts.runs.items():
        means = {job: point.runtime_ms / 1000 for job, point in runs.items() if point.runtime_ms is not None}
        serving = [settings for settings in facts.supervisors.values() if queue in settings.queues]
        if not means or (serving and all(settings.fast_lane for settings in serving)):
            continue
        fast = min(means, key=means.__getitem__)
        if slow := [job for job, mean in means.items() if mean >= max(SLOW_S, SLOWER_BY * means[fast])]:
            yield Finding(
                code="mixed_runtimes",
                severity="warning",
                message=f"In the queue {queue}, {fast} ({seconds(means[fast])}) can be stuck behind "
                f"{listing(slow)} (up to {seconds(max(means.values()))}).",
                fix=f"Move {listing(slow)} to a queue of its own, or set fast_lane = true on the supervisor.",
            )


def over_downstream(every: list[Facts]) -> Iterator[Finding]:
    """Over all connections, since they share the downstreams."""
    for name, downstream in every[0].config.downstreams.items():
        ceilings, runtimes = {}, []
        for facts in every:
            for one in facts.placed:
                if one.supervisor and one.settings and name in one.policy.uses:
                    most = one.settings.max_processes * facts.hosts.get(one.supervisor, 1)
                    ceilings[one.supervisor] = min(most, one.settings.fleet_max_processes or most)
                    runtimes.append(facts.runtime(one.job.name))
        capacity: float = downstream.concurrency or math.inf
        if downstream.rate and any(runtimes):
            capacity = min(capacity, math.ceil(downstream.rate.per_second * max(runtimes)))
        if (total := sum(ceilings.values())) > capacity:
            yield Finding(
                code="over_downstream",
                severity="warning",
                message=f"The downstream {name} takes {count(capacity, 'job')} at once, but its jobs can reach "
                f"{total} processes under {listing(ceilings)}. The surplus is held, and drains no faster.",
                fix=f"Give these jobs a supervisor with fleet_max_processes = {capacity:.0f}, or raise the limit "
                f"in [downstreams.{name}] if it can take more.",
            )


def hoarding(facts: Facts) -> Iterator[Finding]:
    def is_slow(queue: str) -> bool:
        row = facts.queues.get(queue)
        return bool(row and max((row.runtime_p95_ms or 0) / 1000, row.wait_s or 0) >= SLOW_S)

    greedy = [worker for worker in facts.framework.workers if worker.prefetched and any(map(is_slow, worker.queues))]
    if greedy:
        yield Finding(
            code="prefetch_hoarding",
            severity="warning",
            message=f"{listing(worker.name for worker in greedy)} may take {max(w.prefetched for w in greedy)} more "
            f"jobs than it can run from {listing(q for worker in greedy for q in worker.queues if is_slow(q))}, "
            "where jobs are slow or waiting. No other worker can start those.",
            fix="Set worker_prefetch_multiplier = 1, or serve the queue with `watchbill run`.",
        )


def stock_on_guarded(facts: Facts) -> Iterator[Finding]:
    guards: dict[str | None, set[str]] = {}
    for one in facts.placed:
        tables = [facts.config.jobs[pattern] for pattern in matches(facts.config.jobs, one.job.name)]
        if keys := {key for table in tables for key in table.model_fields_set} - {"tags", "silenced"}:
            guards.setdefault(one.job.queue, set()).update(keys)
    for settings in facts.supervisors.values():
        for queue in settings.queues:
            guards.setdefault(queue, set()).update(settings.model_fields_set & {"tries", "timeout", "backoff"})
    stock = [worker for worker in facts.framework.workers if not worker.installed]
    for queue in sorted({queue for worker in stock for queue in worker.queues}):
        row = facts.queues.get(queue)
        ignored = guards.get(queue, set()) | guards.get(None, set()) | ({"pause"} if row and row.paused else set())
        if ignored:
            yield Finding(
                code="stock_worker",
                severity="error" if ignored & {"idempotency_key", "without_overlapping", "uses"} else "warning",
                message=f"The stock worker {listing(w.name for w in stock if queue in w.queues)} takes jobs from "
                f"{queue}, and ignores what the config says of them: {listing(ignored)}.",
                fix="Stop it, or add watchbill.install(app) for Celery or -w watchbill.adapters.rq.Worker for RQ.",
            )


def failover_list(facts: Facts) -> Iterator[Finding]:
    if facts.framework.other_brokers:
        yield Finding(
            code="broker_failover",
            severity="warning",
            message=f"The broker_url of {facts.connection} lists several servers. `watchbill run` refuses that, and "
            "watching measures only the first: while another has jobs of a queue, its wait is unknown.",
            fix="Use Sentinel, one address that follows the primary, or a connection with its own url for each server.",
        )


CHECKS = (unserved, mixed, hoarding, stock_on_guarded, failover_list)

"""The fleet's figures for Prometheus. Every label has a bounded number of values."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from redis import RedisError

from watchbill.adapters.schedules.report import report
from watchbill.alerts.overview import Overview
from watchbill.core.diagnosis.saturation import saturated_queues
from watchbill.core.errors import UnreachableError
from watchbill.core.job import FailReason
from watchbill.core.ledger import Filter
from watchbill.core.metrics.totals import BOUNDS, read_totals
from watchbill.core.scaling.capacity.host_demand import demand
from watchbill.core.schedules.record import State
from watchbill.core.status import QueueStatus
from watchbill.dashboard.views.readings import Readings

MAX_QUEUES = MAX_SCHEDULES = 1000
_STATES = ("running", "paused", "draining", "failing", "silent")

# The gauge, the field of QueueStatus, what to divide it by for base units, and the help text.
_QUEUE_GAUGES = [
    ("wait_seconds", "wait_s", 1, "Age of the oldest job that is due and has not started."),
    ("wait_exact", "wait_exact", 1, "0 while the wait is only a lower bound."),
    ("wait_threshold_seconds", "threshold_s", 1, "The wait that raises an alert; 0 is muted."),
    ("depth", "depth", 1, "Jobs that are due and wait for a process."),
    ("running_jobs", "running", 1, "Jobs that are running."),
    ("held_jobs", "held", 1, "Jobs that are not due yet, or wait for a limit, a lock or the retry budget."),
    ("missing_jobs_total", "missing", 1, "Jobs whose record was gone from Redis when their turn came."),
    ("processes", "processes", 1, "Processes that serve the queue, on all hosts."),
    ("paused", "paused", 1, "1 while the queue is paused."),
    ("arrivals_per_second", "arrivals", 60, "Jobs dispatched, over the last minute."),
    ("throughput_per_second", "throughput", 60, "Attempts that ended, over the last minute."),
    ("completed_per_second", "completed", 60, "Attempts that succeeded, over the last minute."),
    ("failures_per_second", "failures", 60, "Jobs that failed for good, over the last minute."),
    ("retries_per_second", "retries", 60, "Attempts that failed and will run again, over the last minute."),
    ("runtime_mean_seconds", "runtime_ms", 1000, "Mean runtime of recent jobs."),
    ("runtime_p95_seconds", "runtime_p95_ms", 1000, "95th percentile of the runtime of recent jobs."),
    ("utilisation_ratio", "utilisation", 1, "The share of its processes' time that the queue uses."),
]
_SCHEDULE_GAUGES = [
    ("last_success_timestamp_seconds", "last_success_at", "When the periodic job last succeeded."),
    ("last_duration_seconds", "last_duration_s", "How long that run took."),
    ("next_due_timestamp_seconds", "next_due_at", "When it is next due."),
]
_FAILED_FIGURES = [
    ("failed_bytes", "used_bytes", "Redis memory that the failed list takes."),
    ("failed_max_bytes", "max_bytes", "The bound on that."),
    (
        "failed_awaiting_bytes",
        "awaiting_bytes",
        "The part that crashed and in-doubt jobs take; never evicted.",
    ),
    ("failed_missing_total", "missing", "Failed jobs whose record was deleted, or evicted by Redis itself."),
]


def _metric(name: str, help: str, labels: list[str], values: Mapping[Any, float | None]) -> Metric:
    """`values` are by tuples of label values. One that is unknown has no sample."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"watchbill_{name}", help, labels=labels)
    for names, value in values.items():
        if value is not None:
            family.add_metric(names, value)
    return family


class FleetCollector(Collector):
    def __init__(self, readings: Readings) -> None:
        self.project, self.readings = readings.project, readings

    def collect(self) -> Iterator[Metric]:
        """What is unknown has no sample, so an outage never reads as an empty queue."""
        try:
            found = self.readings.current()
            families = [*self._queues(found), *self._fleet(found), *self._failed(found), *self._schedules(found)]
            up = {name: name not in found.unreachable for name in self.project.connections}
            store_up = "store" not in found.unreachable
            families += self._classes() if store_up else ()
        except (RedisError, UnreachableError):
            families, up, store_up = [], dict.fromkeys(self.project.connections, False), False
        yield _metric("up", "1 if the connection's broker answers.", ["connection"], {(name,): up[name] for name in up})
        yield _metric("store_up", "1 if the Redis that holds fleet-wide state answers.", [], {(): store_up})
        yield from families

    def _queues(self, found: Overview) -> Iterator[Metric]:
        def importance(queue: QueueStatus) -> tuple[bool, float]:
            return not self.project.config.supervisors_of(queue.connection, queue.queue), -(queue.wait_s or 0)

        kept = {(queue.connection, queue.queue): queue for queue in sorted(found.queues, key=importance)[:MAX_QUEUES]}
        for name, field, divisor, help in _QUEUE_GAUGES:
            known = {labels: getattr(queue, field) for labels, queue in kept.items()}
            values = {labels: value and value / divisor for labels, value in known.items()}
            yield _metric(f"queue_{name}", help, ["connection", "queue"], values)
        omitted = len(found.queues) - len(kept)
        yield _metric("queues_omitted", f"Queues left out because there are over {MAX_QUEUES}.", [], {(): omitted})

    def _classes(self) -> Iterator[Metric]:
        totals, labels = read_totals(self.project.store), ["connection", "queue", "job_name"]  # `job` is Prometheus's
        counts = {
            (*names, outcome): count for names, each in totals.items() for outcome, count in each.attempts.items()
        }
        yield _metric("job_attempts_total", "Attempts that have ended.", [*labels, "outcome"], counts)
        runtimes = HistogramMetricFamily("watchbill_job_runtime_seconds", "How long attempts ran.", labels=labels)
        for names, each in totals.items():
            runtimes.add_metric(
                names, list(zip(map(floatToGoString, BOUNDS), each.at_most, strict=True)), each.runtime_s
            )
        yield runtimes

    def _fleet(self, found: Overview) -> Iterator[Metric]:
        config = self.project.config
        alerts = Counter((alert.kind, alert.severity) for alert in found.alerts if not alert.muted)
        yield _metric("alerts", "Alerts that fire and are not muted.", ["kind", "severity"], alerts)
        if found.unreachable:
            return
        states = Counter({(name, state): 0 for name in config.supervisors for state in _STATES})
        states.update((each.name, "silent" if each.silent else each.state) for each in found.supervisors)
        yield _metric("supervisors", "Hosts that run the supervisor, by state.", ["supervisor", "state"], states)
        saturated = saturated_queues(self.project, found) if config.supervisors else ()
        yield _metric(
            "hosts_needed",
            "Hosts that the supervisor's queues call for.",
            ["supervisor"],
            {(name,): demand(config, name, found, saturated).hosts for name in config.supervisors},
        )

    def _schedules(self, found: Overview) -> Iterator[Metric]:
        every = [] if "store" in found.unreachable else report(self.project, found).entries
        kept = sorted(every, key=lambda row: not row.late)[:MAX_SCHEDULES]
        rows, labels = {(row.connection, row.name): row for row in kept}, ["connection", "schedule"]
        states = {(*names, state): row.state == state for names, row in rows.items() for state in get_args(State)}
        yield _metric("schedule_state", "1 for the state that the periodic job is in.", [*labels, "state"], states)
        for name, field, help in _SCHEDULE_GAUGES:
            yield _metric(f"schedule_{name}", help, labels, {names: getattr(row, field) for names, row in rows.items()})
        omitted = len(every) - len(kept)
        yield _metric("schedules_omitted", f"Periodic jobs left out, past {MAX_SCHEDULES}.", [], {(): omitted})

    def _failed(self, found: Overview) -> Iterator[Metric]:
        lists = {name: self.project.failed(name) for name in self.project.connections if name not in found.unreachable}
        counts = {
            (name, reason): jobs.count(Filter(reason=reason))
            for name, jobs in lists.items()
            for reason in get_args(FailReason)
        }
        yield _metric("failed_jobs", "Jobs in the failed list.", ["connection", "reason"], counts)
        usages = {name: jobs.usage() for name, jobs in lists.items()}
        for metric, field, help in _FAILED_FIGURES:
            yield _metric(metric, help, ["connection"], {(name,): getattr(use, field) for name, use in usages.items()})
        counts = {(name, limit): number for name, use in usages.items() for limit, number in use.evicted.items()}
        yield _metric("failed_evicted_total", "Failed jobs that a limit has evicted.", ["connection", "limit"], counts)

"""The user's own rules, over a queue's figures or a job class's."""

from collections.abc import Iterator
from functools import cache

from watchbill.alerts.detect.findings import Findings
from watchbill.alerts.words import number
from watchbill.core.config.alerts import Rule
from watchbill.core.config.conditions import condition
from watchbill.core.config.globs import matches
from watchbill.core.metrics import Metrics, Point
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus

_RATES = ("arrivals", "throughput", "completed", "failures", "retries")
_RUNTIMES = ("runtime_ms", "runtime_p50_ms", "runtime_p95_ms", "runtime_p99_ms")


def broken(project: Project, findings: Findings) -> None:
    classes = cache(Metrics(project).jobs)
    for rule in findings.config.alerts.rules:
        test = condition(rule.when)
        for queue in findings.queues():
            if not (matches([rule.connection], queue.connection) and matches([rule.queue], queue.queue)):
                continue
            points = classes(queue.connection, queue.queue) if rule.job else {}
            for job, figures in _subjects(rule, queue, points):
                named = {"name": rule.name, "job": job, "severity": rule.severity}
                if test.holds(figures):
                    bound = {} if queue.wait_exact else {"wait_s": "at least "}
                    values = ", ".join(f"{name} is {bound.get(name, '')}{number(figures[name])}" for name in test.names)
                    message = f"{' '.join(rule.when.split())}: {values}."
                    findings.add(findings.alert("rule", message, queue, **named), must_last=rule.for_)
                # On a queue that was read, an unknown figure is one that it lacks, as an idle queue does a runtime.
                elif queue.wait_s is None and test.is_unknown(figures):
                    findings.unjudged.add(findings.alert("rule", "", queue, **named).key)


def _subjects(
    rule: Rule, queue: QueueStatus, points: dict[str, Point]
) -> Iterator[tuple[str | None, dict[str, object]]]:
    """The queue, or each of the rule's job classes with its own rates and runtimes in place of the queue's."""
    if rule.job is None:
        yield None, dict(queue)
        return
    for job, point in points.items():
        if matches([rule.job], job):
            yield job, dict(queue) | {name: getattr(point, name) for name in (*_RATES, *_RUNTIMES)}
    # A class that has stopped leaves no figures, and only a rule that names both says where it belongs.
    if rule.queue == queue.queue and rule.job not in points and not set(rule.job) & set("*?["):
        yield rule.job, dict(queue) | dict.fromkeys(_RUNTIMES) | dict.fromkeys(_RATES, _idle_rate(queue))


def _idle_rate(queue: QueueStatus) -> float | None:
    return None if queue.throughput is None else 0.0

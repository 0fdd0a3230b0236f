"""Periodic jobs that cannot be watched, cannot be read, or are sent twice."""

from collections.abc import Iterator
from itertools import pairwise

from watchbill.adapters.loading.importing import users_code
from watchbill.adapters.protocol.finding import Finding, listing
from watchbill.adapters.schedules.duties import open_entries
from watchbill.adapters.schedules.report import NO_ENTRY, UNSEEN, report
from watchbill.core.errors import ConfigError
from watchbill.core.project import Project
from watchbill.core.schedules.duty import Part
from watchbill.core.schedules.record import Record, define
from watchbill.core.schedules.records import Records
from watchbill.core.schedules.visibility import Visibility
from watchbill.core.status import Status

_TO_SEE = (
    "Run them under `watchbill run`, or call `watchbill.install` in the workers. Stock Celery workers can instead send "
    "events (events = true) to a running `watchbill watch`, and stock RQ workers need a result_ttl above 0."
)


def examine_schedules(project: Project, status: Status, installed: set[str]) -> Iterator[Finding]:
    """`installed` are the connections that have own workers. It only reads, so that a dashboard can call it."""
    rows, config = report(project, status, only_late=True).entries, project.config
    unseen, tables = {(row.connection, row.name) for row in rows if row.detail == UNSEEN}, set[str | None]()
    for connection, settings in config.connections.items():
        part = Part.POOL if config.supervisors_on(connection) else Part.MASTER
        try:
            source = open_entries(project, connection, part, strict=True)
            with users_code(f"the periodic jobs of {connection}"):
                found, others = source.read(), source.other_senders() if settings.scheduler else []
        except ConfigError as error:
            yield _broken(str(error))
            continue
        records = Records(project.store, connection).all()
        tables |= {entry.table for entry in found.entries.values()}
        problems = {record.name: record.problem for record in records.values() if record.problem} | found.broken
        yield from (_broken(f"The periodic job {name} is not in order. {why}") for name, why in problems.items())
        if unknown := [each.name for each in found.entries.values() if source.has_job(each.job) is False]:
            message = f"The application has no job by the name that is given in {listing(unknown)}."
            fix = "Correct the name, unless another application's workers run it."
            yield Finding(code="schedule_unknown_job", severity="warning", message=message, fix=fix)
        visibility = Visibility(project, connection, runs_jobs=part is Part.POOL)
        new = (define(None, each, 0, sent_by_us=False) for key, each in found.entries.items() if key not in records)
        unseen |= {(connection, record.name) for record in new if visibility.first_hand(record) is None}
        if doubled := [record.name for record in records.values() if is_sent_twice(record, status.at)]:
            others.append(f"whatever else sends {listing(doubled)}")
        if others and settings.scheduler:
            message = f"{connection} has scheduler = true while another scheduler still sends, so jobs run twice."
            yield Finding(code="second_scheduler", severity="error", message=message, fix=f"Stop {'; '.join(others)}.")
    for row in rows:
        if row.detail == NO_ENTRY and row.name not in tables:
            yield _broken(f"[schedules.{row.name}] watches nothing. {NO_ENTRY}")
    if names := [name for connection, name in unseen if connection not in installed]:
        message = f"The runs of {listing(names)} cannot be seen, so a missed one would raise no alert."
        yield Finding(code="schedule_unseen", severity="warning", message=message, fix=_TO_SEE)


def _broken(message: str) -> Finding:
    return Finding(code="schedule_broken", severity="error", message=message, fix="Correct it, or remove it.")


def is_sent_twice(record: Record, now: float) -> bool:
    """Runs that are not ours, and keep its rhythm. One alone may have been sent by hand."""
    period = record.period
    recent = record.sent_by_us and record.strays and now - record.strays[-1] < 2 * period + 5
    return bool(recent) and any(period / 2 < later - at < period * 2.5 for at, later in pairwise(record.strays))

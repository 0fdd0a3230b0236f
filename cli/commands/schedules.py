"""`watchbill schedules`."""

from typing import Annotated

import typer
from rich.table import Table
from rich.text import Text

from watchbill.adapters.schedules.duties import look_once
from watchbill.adapters.schedules.report import ScheduleStatus, report
from watchbill.adapters.stock import record_once
from watchbill.alerts.incidents.routes import DUTY
from watchbill.cli.commands import command
from watchbill.cli.options import JsonOption, pick
from watchbill.cli.output import console, print_json, printable, say, warn
from watchbill.cli.project import connect, log_activity
from watchbill.core.errors import UnreachableError
from watchbill.core.figures import seconds
from watchbill.core.fleet.election import leader
from watchbill.core.project import Project
from watchbill.core.schedules.records import Records
from watchbill.core.waits import read_status

_STYLES = {"ok": "green", "missed": "bold red", "failing": "bold red", "unknown": "yellow"}


@command()
def schedules(
    forget: Annotated[
        str | None, typer.Option(metavar="NAME", help="Stop watching an entry whose scheduler is gone for good.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show each periodic job's state, last success and next due time."""
    project = connect(alerts=False)
    if forget is not None:
        _forget(project, forget)
    status = read_status(project)
    if status.unreachable:
        raise UnreachableError(next(iter(status.unreachable.values())))
    if not leader(project.store, DUTY):
        record_once(project, status)
    look_once(project)
    status.at = project.store.now()
    found = report(project, status)
    if as_json:
        print_json([row.model_dump() for row in found.entries])
    elif found.entries:
        _show(found.entries, status.at)
    else:
        say("No periodic job was found. For one that system cron sends, add a [schedules.NAME] table.")
    for problem in found.problems:
        warn(problem)


def _forget(project: Project, name: str) -> None:
    stored = [(each, each.all()) for each in (Records(project.store, connection) for connection in project.connections)]
    pick(name, {record.name for _, records in stored for record in records.values()}, "periodic job")
    for each, records in stored:
        if keys := [key for key, record in records.items() if record.name == name]:
            each.forget(keys)
    log_activity(project, "forget schedule", name)


def _show(rows: list[ScheduleStatus], now: float) -> None:
    def relative(at: float | None) -> str:
        return "-" if at is None else f"in {seconds(at - now)}" if at > now else f"{seconds(now - at)} ago"

    table = Table(box=None, pad_edge=False, padding=(0, 1), header_style="bold")
    for name in ("Entry", "State", "Schedule", "Last success", "Took", "Next due"):
        table.add_column(name, overflow="fold")
    for row in rows:
        name = row.name if row.job in (row.name, "") else f"{row.name} ({row.job})"
        took = "-" if row.last_duration_s is None else seconds(row.last_duration_s)
        table.add_row(
            *(Text(printable(name)), Text(row.state, _STYLES.get(row.state, "")), Text(printable(row.schedule))),
            *(relative(row.last_success_at), took, relative(row.next_due_at)),
        )
    console.print(table)
    if details := [f"{row.name}: {row.detail}" for row in rows if row.detail]:
        say("\n".join(["", *details]))

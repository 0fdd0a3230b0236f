"""`explain QUEUE`: why its jobs wait, with the series that show it."""

from dataclasses import asdict
from typing import Annotated

import typer

from watchbill.adapters.loading.signatures import masker_for
from watchbill.cli import quantities
from watchbill.cli.commands import command
from watchbill.cli.options import JsonOption
from watchbill.cli.output import console, print_json, say
from watchbill.cli.plots import plots
from watchbill.cli.project import connect
from watchbill.core.config.problems import choices
from watchbill.core.diagnosis import Case, Diagnosis, diagnose_queue, gather
from watchbill.core.errors import UnreachableError, WatchbillError
from watchbill.core.figures import count, seconds
from watchbill.core.fleet.roster import Decision, Fleet
from watchbill.core.status import QueueStatus, Status, wait_in_words
from watchbill.core.waits import read_status

DECISIONS = 5


@command()
def explain(
    queue: Annotated[str, typer.Argument(help="The queue's name.")],
    connection: quantities.Connection = None,
    last: Annotated[float, quantities.option(quantities.span, "How much history to plot.")] = 900,
    json: JsonOption = False,
) -> None:
    """Say why a queue's jobs wait and what to change, and plot its rates, runtime and wait."""
    project = connect(connection, alerts=False)
    status = read_status(project)
    found = _find(status, queue, connection)
    diagnosis = diagnose_queue(project, found, status, masker_for(project.config))
    case = gather(project, found, status, last)
    decisions = Fleet(project.store).decisions(found.connection, queue, DECISIONS)
    if not json:
        return _show(case, diagnosis, decisions, status.at)
    return print_json(
        found.model_dump()
        | {"diagnosis": diagnosis.cause, **diagnosis.model_dump(exclude={"cause"})}
        | {"series": [asdict(point) for point in case.points]}
        | {"jobs": {job: [asdict(point) for point in points] for job, points in case.jobs.items()}}
        | {"decisions": [decision.model_dump() for decision in decisions]}
    )


def _find(status: Status, queue: str, connection: str | None) -> QueueStatus:
    rows = [row for row in status.queues if connection in (None, row.connection)]
    found = [row for row in rows if row.queue == queue]
    if len(found) > 1:
        raise WatchbillError(f"Say which connection with --connection: {', '.join(row.connection for row in found)}.")
    if not found and status.unreachable:
        raise UnreachableError("; ".join(status.unreachable.values()))
    if not found:
        raise WatchbillError(f'There is no queue "{queue}". {choices(queue, {row.queue for row in rows})}')
    return found[0]


def _show(case: Case, diagnosis: Diagnosis, decisions: list[Decision], now: float) -> None:
    queue = case.queue
    oldest = f", the oldest for {wait_in_words(queue)}" if queue.wait_s else ""
    pool = "" if queue.processes is None else f"; {count(queue.processes, 'process')}"
    depth = "an unknown number of jobs" if queue.depth is None else count(queue.depth, "job")
    say(f"{queue.queue} on {queue.connection}: {depth} waiting{oldest}{pool}.", "bold")
    say(f"Diagnosis: {diagnosis.cause}. {diagnosis.evidence}")
    if diagnosis.fix:
        say(f"Fix: {diagnosis.fix}")
    for title, points in [("The whole queue", case.points), *case.jobs.items()]:
        say(f"\n{title}", "bold")
        for row in plots(points, console.width, queue.wait_exact):
            console.print(row, soft_wrap=True)
    if decisions:
        say("\nThe balancer's latest decisions", "bold")
    for made in decisions:
        say(f"{seconds(max(0, now - made.at))} ago on {made.host}: {made.before} to {made.after}. {made.reason}")

"""`plan`: how many processes a load needs."""

from dataclasses import asdict
from typing import Annotated

import typer
from rich.table import Table

from watchbill.cli import quantities
from watchbill.cli.commands import command
from watchbill.cli.options import JsonOption, pick
from watchbill.cli.output import answer, console, print_json, printable
from watchbill.cli.project import connect
from watchbill.cli.quantities import option
from watchbill.core.diagnosis.saturation import saturated_queues
from watchbill.core.errors import WatchbillError
from watchbill.core.figures import count, figure, seconds
from watchbill.core.project import Project
from watchbill.core.scaling.capacity.erlang import DEFAULT_WAIT_S, size
from watchbill.core.scaling.capacity.planning import QueuePlan, as_toml, plan_project
from watchbill.core.waits import read_status


@command()
def plan(
    rate: Annotated[float | None, option(quantities.rate, 'Jobs a second, or text such as "300/m".')] = None,
    runtime: Annotated[float | None, option(quantities.duration, "A job's mean runtime.")] = None,
    wait: Annotated[float | None, option(quantities.duration, "95% of jobs should start within this.")] = None,
    cv2: quantities.Spread = 1,
    last: Annotated[float, option(quantities.span, "Without --rate: how much history to plan from.")] = 86400,
    supervisor: Annotated[str | None, typer.Option(help="Without --rate: plan only this one.")] = None,
    json: JsonOption = False,
) -> None:
    """The fewest processes that hold a wait target: for --rate and --runtime, or else from live metrics."""
    if rate is None and runtime is None:
        return _from_metrics(connect(alerts=False), supervisor, wait, last, json)
    if rate is None or runtime is None:
        raise WatchbillError("Give both --rate and --runtime, or neither to plan from live metrics.")
    wait = DEFAULT_WAIT_S if wait is None else wait
    sizing = size(rate, runtime, wait, cv2)
    text = (
        f"{count(sizing.processes, 'process')}, {sizing.utilisation:.0%} utilised. "
        f"{sizing.started_in_time:.1%} of jobs start within {seconds(wait)}; "
        f"the mean wait is {seconds(sizing.mean_wait_s)}."
    )
    return answer(json, {name: round(value, 6) for name, value in asdict(sizing).items()}, text)


def _from_metrics(project: Project, only: str | None, wait: float | None, span: float, json: bool) -> None:
    pick(only, project.config.supervisors, "supervisor")
    status = read_status(project)
    queues, supervisors = plan_project(project, status, saturated_queues(project, status), span, wait, only)
    if all(queue.processes is None for queue in queues):
        raise WatchbillError(
            f"No runtimes were recorded in the last {seconds(span)}. Run jobs on `watchbill run` or with "
            "watchbill.install(app), or give --rate and --runtime."
        )
    if json:
        rows = {
            "queues": [row.model_dump() for row in queues],
            "supervisors": [row.model_dump() for row in supervisors],
        }
        return print_json({**rows, "toml": as_toml(supervisors)})
    console.print(_table(queues))
    notes = [f"# {note}".replace("\n", " ") for each in supervisors for note in each.notes]
    return console.print(printable("\n".join(["", *notes, as_toml(supervisors)])), soft_wrap=True, end="")


def _table(queues: list[QueuePlan]) -> Table:
    table = Table("Queue", "Jobs/s", "Peak/s", "Runtime", "Target", "Usual", "Utilised", "At peak", "Now", box=None)
    table.caption = "Usual, At peak and Now are the processes needed."
    for queue in queues:
        known: tuple[str, ...] = ("no jobs",)
        if queue.processes is not None:
            known = (figure(queue.rate or 0), figure(queue.peak_rate or 0), seconds(queue.runtime_s or 0))
            known += (seconds(queue.wait_target), str(queue.processes), f"{queue.utilisation:.0%}")
            known += (str(queue.peak_processes), "-" if queue.processes_needed is None else str(queue.processes_needed))
        table.add_row(printable(queue.queue), *known)
    return table

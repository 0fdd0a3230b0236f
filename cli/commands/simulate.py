"""`simulate`: replay traffic through the balancer, under this config and another."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from rich.table import Table

from watchbill.cli import quantities
from watchbill.cli.commands import command
from watchbill.cli.options import JsonOption, chosen, pick
from watchbill.cli.output import console, print_json, printable
from watchbill.cli.project import connect, read_config
from watchbill.cli.quantities import option
from watchbill.core.config import Config, find_config, load_config
from watchbill.core.config.problems import choices
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import WatchbillError
from watchbill.core.figures import count
from watchbill.core.metrics import Metrics
from watchbill.core.project import Project
from watchbill.core.scaling.capacity import traffic
from watchbill.core.scaling.capacity.comparison import Outcome, compare


@command()
def simulate(
    shape: Annotated[traffic.Shape | None, typer.Argument(help="Synthetic traffic. The default is burst.")] = None,
    last: Annotated[float | None, option(quantities.span, "Replay this much recorded traffic instead.")] = None,
    trace: Annotated[Path | None, typer.Option(help="Replay a CSV file with at, queue and runtime instead.")] = None,
    supervisor: Annotated[str | None, typer.Option(help="Needed if the config has several.")] = None,
    against: Annotated[Path | None, typer.Option(help="Another config file to compare with.")] = None,
    changes: Annotated[list[str] | None, typer.Option("--set", help="Compare with KEY=VALUE. May be repeated.")] = None,
    rate: quantities.Rate = 5,
    runtime: quantities.Runtime = 0.5,
    duration: quantities.Length = 180,
    factor: quantities.Factor = 10,
    cv2: quantities.Spread = 0,
    seed: quantities.Seed = 0,
    overhead: Annotated[float, option(quantities.duration, "What the framework adds to each job.")] = 0,
    json: JsonOption = False,
) -> None:
    """Compare waits and process-seconds under this config, another, and Horizon's rule. Runs no jobs."""
    if sum(source is not None for source in (shape, last, trace)) > 1:
        raise WatchbillError("Give only one of a shape, --last and --trace.")
    jobs = traffic.read_trace(trace) if trace else []
    if last or supervisor or find_config(chosen.config):
        name, settings = _supervisor(read_config(alerts=False), supervisor)
    else:
        name, settings = "", _default_supervisor(jobs)
    configs = {"current": settings}
    if against:
        other = load_config(against, chosen.env, alerts=False)
        _, configs["proposed"] = _supervisor(other, name or None)
    if changes:
        configs["proposed"] = _changed(configs.get("proposed", settings), changes)
    if last:
        jobs = _recorded(connect(alerts=False), name, last, seed)
    elif not trace:
        recipe = traffic.Recipe(shape or traffic.Shape.BURST, rate, runtime, duration, factor, cv2, seed)
        jobs = traffic.synthetic(recipe, settings.queues)
    _check_served(jobs, configs)
    outcomes = compare(configs, jobs, overhead)
    notes = ["The fast lane is not simulated."] if any(each.fast_lane for each in configs.values()) else []
    if len(configs) > 1:
        notes.append(f"Horizon's rule has the floor and ceiling of {list(configs)[-1]}.")
    if json:
        results = [outcome.model_dump() for outcome in outcomes]
        return print_json({"supervisor": name or None, "jobs": len(jobs), "results": results, "notes": notes})
    console.print(printable(f"{count(len(jobs), 'job')} on {name or 'a supervisor with the default settings'}"))
    notes += [
        f"{o.rule}: {count(o.never_started, 'job')} had not started after an hour." for o in outcomes if o.never_started
    ]
    return console.print(_table(outcomes), *notes, sep="\n")


def _supervisor(config: Config, name: str | None) -> tuple[str, SupervisorSettings]:
    pick(name, config.supervisors, "supervisor")
    if not config.supervisors:
        raise WatchbillError(f"{config.path} has no [supervisors] table to simulate.")
    if name is None and len(config.supervisors) > 1:
        raise WatchbillError(f"Say which supervisor with --supervisor: {', '.join(config.supervisors)}.")
    name = name or next(iter(config.supervisors))
    return name, config.supervisors[name]


def _default_supervisor(jobs: Sequence[traffic.Arrival]) -> SupervisorSettings:
    queues = sorted({job.queue for job in jobs}) or ["default"]
    return _validated({"queues": queues, "max_processes": max(10, len(queues))}, "--trace")


def _changed(settings: SupervisorSettings, changes: Sequence[str]) -> SupervisorSettings:
    values: dict[str, Any] = settings.model_dump(exclude_unset=True)
    for change in changes:
        key, _, text = map(str.strip, change.partition("="))
        if key not in SupervisorSettings.model_fields:
            raise WatchbillError(f'--set: a supervisor has no "{key}". {choices(key, SupervisorSettings.model_fields)}')
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = text  # a word whose quotes the shell has taken
    return _validated(values, "--set")


def _validated(values: dict[str, Any], flag: str) -> SupervisorSettings:
    try:
        return SupervisorSettings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        where = " ".join([flag, *map(str, fault["loc"][:1])])
        raise WatchbillError(f"{where}: {fault['msg'].removeprefix('Value error, ')}") from None


def _recorded(project: Project, name: str, span: float, seed: int) -> list[traffic.Arrival]:
    if span > traffic.MAX_DURATION_S:
        raise WatchbillError("--last may be a day at most.")
    metrics, connection = Metrics(project), project.config.connection_of(name)
    queues = project.config.supervisors[name].queues
    return traffic.recorded({queue: metrics.series(connection, queue, span=span) for queue in queues}, seed)


def _check_served(jobs: Sequence[traffic.Arrival], configs: dict[str, SupervisorSettings]) -> None:
    if not jobs:
        raise WatchbillError("That traffic has no jobs to replay.")
    queues = {job.queue for job in jobs}
    for rule, settings in configs.items():
        if unserved := queues.difference(settings.queues):
            raise WatchbillError(f'The traffic has jobs for "{min(unserved)}", which the {rule} supervisor lacks.')


def _table(outcomes: Sequence[Outcome]) -> Table:
    table = Table("Rule", "Wait p50", "p95", "Longest", "Process-seconds", "Most processes", box=None)
    for outcome in outcomes:
        cost = (f"{outcome.process_seconds:,.0f}", str(outcome.peak_processes))
        queues = [(f"  {printable(queue)}", waits, ()) for queue, waits in outcome.queues.items() if waits.jobs]
        for label, waits, rest in [(outcome.rule, outcome, cost), *(queues if len(queues) > 1 else ())]:
            times = (waits.wait_p50_s, waits.wait_p95_s, waits.wait_max_s)
            table.add_row(label, *(f"{time or 0:,.2f} s" for time in times), *rest)
    return table

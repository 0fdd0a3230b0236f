"""`watchbill jobs find` and `show`."""

import math
from typing import Annotated, Any

import typer

from watchbill.adapters.loading.signatures import masker_for
from watchbill.adapters.search.finding import Results, Search
from watchbill.adapters.search.shown import ShownJob
from watchbill.cli.commands import app, command
from watchbill.cli.options import ConnectionOption, JsonOption
from watchbill.cli.output import console, print_json, printable, say, warn
from watchbill.cli.project import connect
from watchbill.core.errors import WatchbillError
from watchbill.core.figures import stamp
from watchbill.core.waits import read_status

Everything = Annotated[bool, typer.Option("--all", help="Search the whole of every backlog, however long that takes.")]

TABLE_ROWS, JSON_ROWS = 50, 10_000
SECONDS = 2

group = typer.Typer(no_args_is_help=True, help="Find a job in any state, and show what happened to it.")
app.add_typer(group, name="jobs")


def _search(everything: bool, connection: str | None = None) -> Search:
    project = connect(connection, alerts=False)
    queues = read_status(project).queues
    return Search(project, masker_for(project.config), queues, math.inf if everything else SECONDS)


def _warn_of_gaps(results: Results) -> None:
    if results.gaps:
        warn(f"Not everything was searched. {' '.join(results.gaps)}" + " --all looks further." * results.out_of_time)


def _say_row(job: ShownJob) -> None:
    say(f"{job.id}  {job.state}  {stamp(job.at) if job.at else ''}".rstrip(), "bold")
    line = f"  {job.job} on {job.queue}" + (f": {job.arguments}" if job.arguments else "")
    console.print(printable(line), no_wrap=True, overflow="ellipsis")


@command(group=group)
def find(
    text: Annotated[str, typer.Argument(help="An id, job name, tag, argument value or error, in any case.")],
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"At most this many; {TABLE_ROWS}, or {JSON_ROWS:,} with --json.")
    ] = None,
    everything: Everything = False,
    json: JsonOption = False,
) -> None:
    """Find jobs that are waiting, held, running or in the history."""
    search = _search(everything)
    results = search.find(text, limit or (JSON_ROWS if json else TABLE_ROWS))
    _warn_of_gaps(results)
    if results.loose and results.jobs:
        warn("No job has that very number. These have it inside a longer one.")
    if json:
        print_json([job._asdict() for job in results.jobs])
    else:
        for job in results.jobs:
            _say_row(job)
        if not results.jobs:
            say(f"No job matches. {search.history.reach_in_words()}")
    if results.more:
        warn("More jobs match: use --limit or a longer text.")


@command(group=group)
def show(
    id: str, everything: Everything = False, connection: ConnectionOption = None, json: JsonOption = False
) -> None:
    """Show one job: its arguments, its attempts, its parent and its children."""
    search = _search(everything, connection)
    story, children = search.story(id, connection)
    _warn_of_gaps(children)
    if not story:
        raise WatchbillError(f'No job was found with the id "{id}". {search.history.reach_in_words()}')
    job = story.job
    if json:
        attempts: list[dict[str, Any]] = [each._asdict() for each in story.attempts]
        for attempt in attempts:
            attempt["ended_at"] = attempt.pop("at")
        print_json({**job._asdict(), "attempts": attempts, "children": [each.id for each in children.jobs]})
        return
    names = ("id", "job", "state", "connection", "queue", "arguments", "tags", "parent", "group")
    facts = job._asdict() | {"tags": ", ".join(job.tags), "due": job.state == "held" and job.due and stamp(job.due)}
    say("\n".join([*(f"{name:10}  {facts[name]}" for name in (*names, "due") if facts[name]), ""]))
    for step in story.steps:
        say(f"{stamp(step.at) if step.at else '':23}  {step.what}" + (f": {step.detail}" if step.detail else ""))
    if children.jobs:
        say("\nThe first of its children:" if children.more else "\nIts children:")
    for child in children.jobs:
        _say_row(child)

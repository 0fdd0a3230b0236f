"""`watchbill failed list`, `show`, `retry` and `forget`."""

import json as json_text
from dataclasses import asdict
from itertools import islice
from typing import Annotated, get_args

import typer

from watchbill.adapters.loading.signatures import masker_for
from watchbill.cli.commands import app, command
from watchbill.cli.options import ConnectionOption, JsonOption, pick
from watchbill.cli.output import answer, console, errors, print_json, printable, say, warn
from watchbill.cli.project import connect, log_activity
from watchbill.core.errors import WatchbillError
from watchbill.core.figures import count, stamp
from watchbill.core.job import FailReason
from watchbill.core.ledger import FailedJob, Filter
from watchbill.core.operations import failures
from watchbill.core.project import Project

Ids = Annotated[list[str] | None, typer.Argument(help="Job ids.", show_default=False)]
All = Annotated[bool, typer.Option("--all", help="Every job that matches the filters.")]
Queue = Annotated[str | None, typer.Option(help="Only this queue.")]
Job = Annotated[str | None, typer.Option(help="Only this job name.")]
Reason = Annotated[str | None, typer.Option(help=f"Only this reason: {', '.join(get_args(FailReason))}.")]
Tag = Annotated[str | None, typer.Option(help="Only jobs with this tag.")]
Text = Annotated[str | None, typer.Option("--text", "--search", help="Only with this in the id, name, tags or error.")]
Reveal = Annotated[bool, typer.Option("--reveal", help="Do not mask what looks like a secret.")]

TABLE_ROWS = 50

group = typer.Typer(no_args_is_help=True, help="List, show, retry and forget failed jobs.")
app.add_typer(group, name="failed")


def _open(connection: str | None, reason: str | None = None) -> Project:
    pick(reason, get_args(FailReason), "reason")
    return connect(connection, alerts=False)


@command("list", group=group)
def list_failed(
    queue: Queue = None,
    job: Job = None,
    reason: Reason = None,
    tag: Tag = None,
    text: Text = None,
    limit: Annotated[int | None, typer.Option(min=1, help=f"At most this many; {TABLE_ROWS} in a table.")] = None,
    reveal: Reveal = False,
    connection: ConnectionOption = None,
    json: JsonOption = False,
) -> None:
    """List failed jobs, newest first."""
    project = _open(connection, reason)
    found = failures.matching(project, Filter(queue, job, reason, None, tag, text), connection)
    jobs = list(islice(found, limit or (None if json else TABLE_ROWS)))
    if not reveal:
        masker = masker_for(project.config)
        jobs = [failures.masked(project, masker, each) for each in jobs]
    for losses in failures.all_losses(project, connection):
        (errors if json else console).print(printable(losses), style="yellow", soft_wrap=True)
    if json:
        print_json([asdict(each) for each in jobs])
        return
    for each in jobs:
        say(f"{each.id}  {each.reason}  {stamp(each.failed_at)}", "bold")
        error = f"{each.exception}: {each.error}".partition("\n")[0]
        console.print(printable(f"  {each.job} on {each.queue}: {error}"), no_wrap=True, overflow="ellipsis")
    if not jobs or next(found, None):
        console.print("There are more: use --limit or a filter." if jobs else "No failed jobs.")


def _find(project: Project, id: str, connection: str | None) -> FailedJob:
    if found := failures.find(project, id, connection):
        return found
    raise WatchbillError(f'No failed job has the id "{id}". `watchbill failed list` shows them.')


@command(group=group)
def show(
    id: str,
    full: Annotated[bool, typer.Option("--full", help="All of a large payload, unmasked.")] = False,
    reveal: Reveal = False,
    connection: ConnectionOption = None,
    json: JsonOption = False,
) -> None:
    """Show one failed job, with its traceback and its arguments."""
    project = _open(connection)
    job = _find(project, id, connection)
    traceback, payload = project.failed(job.connection).details(job.id, whole=full) or ("", {})
    if payload.get("truncated") and not full:
        warn("The payload is large, so this is only its start. --full shows all of it.")
    if not (reveal or full):
        masker = masker_for(project.config)
        fit = failures.masked(project, masker, job), masker.text(traceback), masker.payload(job.job, payload)
        if fit != (job, traceback, payload):
            warn("What may be a secret is masked, and long values are cut. --reveal shows them.")
        job, traceback, payload = fit
    if json:
        print_json({**asdict(job), "traceback": traceback, "payload": payload})
        return
    shown = {
        **asdict(job),
        "failed_at": stamp(job.failed_at),
        "tags": ", ".join(job.tags),
        "payload": json_text.dumps(payload, ensure_ascii=False),
    }
    lines = [f"{name:10}  {value}" for name, value in shown.items() if value]
    say("\n".join([*lines, "", traceback]).rstrip())


def _add_decision(action: str, done: str, summary: str) -> None:
    def decide(
        ids: Ids = None,
        every: All = False,
        queue: Queue = None,
        job: Job = None,
        reason: Reason = None,
        tag: Tag = None,
        text: Text = None,
        connection: ConnectionOption = None,
        json: JsonOption = False,
    ) -> None:
        where = Filter(queue, job, reason, None, tag, text)
        if bool(ids) == (every or any(where)):
            raise WatchbillError("Give job ids, or else --all or filters.")
        project = _open(connection, reason)
        jobs = (
            [_find(project, id, connection) for id in dict.fromkeys(ids)]
            if ids
            else list(failures.matching(project, where, connection))
        )
        # Deciding about a charge that may have gone through is never a side effect of a sweep.
        doubted = [] if ids or reason else [each for each in jobs if each.reason == "in_doubt"]
        selected = [each for each in jobs if each.reason != "in_doubt"] if doubted else jobs
        if action == "retry" and not ids and (succeeded := failures.succeeded_since(project, selected)):
            selected = [each for each in selected if (each.connection, each.id) not in succeeded]
            warn(f"Left {count(len(succeeded), 'job')} whose id has since succeeded: name or forget them.")
        changed, duplicates = (failures.retry if action == "retry" else failures.forget)(project, selected)
        if changed == len(selected) == 1:
            log_activity(project, *failures.log_entry(action == "retry", selected[0], duplicates))
        elif changed:
            log_activity(project, action, count(changed + duplicates, "failed job"))
        if doubted:
            warn(f"Left {count(len(doubted), 'job')} in doubt: name them, or add --reason in_doubt.")
        if changed < len(selected):
            warn(f"{count(len(selected) - changed, 'job')} had already left the failed list.")
        also = f", and {count(duplicates, 'duplicate')}" if duplicates else ""
        counts = {done: changed, "duplicates": duplicates, "left_in_doubt": len(doubted)}
        answer(json, counts, f"{done.capitalize()}: {count(changed, 'job')}{also}.")

    decide.__doc__ = summary
    command(action, group)(decide)


_add_decision("retry", "retried", "Queue failed jobs again, with their attempts counted from zero.")
_add_decision("forget", "forgotten", "Remove failed jobs. One in doubt then counts as done, with its duplicates.")

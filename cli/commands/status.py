"""`watchbill status`."""

import contextlib
from typing import Annotated

import typer

from watchbill.alerts.overview import overview
from watchbill.cli.commands import command
from watchbill.cli.options import Exit, JsonOption
from watchbill.cli.output import console, print_json
from watchbill.cli.project import locate, read_config, say_brokers
from watchbill.cli.status_view import keep_showing, render
from watchbill.core.errors import UnreachableError


@command()
def status(
    as_json: JsonOption = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Refresh every second, until Ctrl-C.")] = False,
) -> None:
    """Show queues, supervisors and alerts."""
    project = locate(read_config(senders=False))
    if not (watch and as_json):  # That stream often goes to a log together with standard error.
        say_brokers(project, as_json)
    try:
        project.check()
    except UnreachableError:
        # One server that is down must not hide the queues on the others.
        if (
            len({each.transport.endpoint.server for each in project.connections.values()}) == 1
            and not project.config.store.url
        ):
            raise
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            keep_showing(project, as_json)
        return
    found = overview(project)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        console.print(render(found))
    if found.unreachable:
        raise typer.Exit(Exit.UNUSABLE)

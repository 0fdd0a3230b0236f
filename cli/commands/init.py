"""`watchbill init`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from watchbill.adapters.init.inspection import inspect_project
from watchbill.adapters.loading.versions import unsupported
from watchbill.cli import commands
from watchbill.cli.options import JsonOption, chosen
from watchbill.cli.output import console, print_json, say, warn
from watchbill.core.config.files import FILE_NAME, config_in
from watchbill.core.errors import WatchbillError


@commands.app.command()
def init(
    app: Annotated[str | None, typer.Option(help="The Celery app, as module:attribute.", show_default=False)] = None,
    lines: Annotated[
        list[str] | None, typer.Option("--from", help="A worker command to carry over. May be repeated.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The file to write.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a config for the project in this folder."""
    named = config or chosen.config or os.environ.get("WATCHBILL_CONFIG")
    file = Path(named or FILE_NAME).absolute()
    if file.name == "pyproject.toml":
        raise WatchbillError("init writes a whole file. Write watchbill.toml, and move its tables to [tool.watchbill].")
    if not force and (existing := file if file.exists() else not named and config_in(file.parent)):
        raise WatchbillError(f"There is a config already, in {existing}. Pass --force to write {file.name} anyway.")
    draft = inspect_project(Path.cwd(), app, lines or [])
    draft.move(Path.cwd(), file.parent)
    try:
        file.write_text(draft.text(), "utf-8")
    except OSError as error:
        raise WatchbillError(f"Cannot write {file}: {error.strerror}.") from None

    notes = [note for found in draft.connections.values() for note in found.notes] + draft.notes
    notes += [f"Set {name} in the environment." for name in draft.needed_variables() if name not in os.environ]
    if as_json:
        connections = [
            {
                "connection": name,
                "adapter": found.table["adapter"],
                "queues": found.queues,
                "broker": found.place,
            }
            for name, found in draft.connections.items()
        ]
        print_json({"path": str(file), "connections": connections, "notes": notes})
        return
    for name, found in draft.connections.items():
        what = f"the Celery app {found.table['app']}" if "app" in found.table else "RQ"
        said = [f"Found {what}, with the queues {', '.join(found.queues)}."]
        said.append(f"The broker of {name} is {found.place or 'not known here'}.")
        places = dict.fromkeys(each.command.where for each in found.supervisors if each.command)
        said += [f"Carried over the worker commands in {', '.join(places)}."] if places else []
        say("\n".join(said))
    for note in notes:
        warn(note)
    say(f"Wrote {file}.")
    old = any(unsupported(found.table["adapter"]) for found in draft.connections.values())
    start = "`watchbill watch` beside your own workers" if old else "`watchbill run`"
    if not old and any(found.needs_store for found in draft.connections.values()):
        start = "`watchbill watch` beside your own workers. For `watchbill run`, set WATCHBILL_STORE_URL to a Redis"
    console.print(f"Next: set SLACK_WEBHOOK_URL, try `watchbill alerts test`, and start {start}.", soft_wrap=True)

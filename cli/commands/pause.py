"""`watchbill pause` and `watchbill continue`."""

from typing import Annotated

import typer

from watchbill.cli.common import (
    ConfigOption,
    ConnectionOption,
    EnvOption,
    JsonOption,
    audit,
    console,
    errors,
    pick,
    print_json,
    printable,
)
from watchbill.cli.reaching import reach
from watchbill.core import commands
from watchbill.core.controls import Controls, Pause
from watchbill.core.project import Project

Target = Annotated[str | None, typer.Argument(help="A supervisor, or else a queue.", show_default="the whole fleet")]
SupervisorOption = Annotated[str | None, typer.Option(help="Only this supervisor.", show_default=False)]
QueueOption = Annotated[str | None, typer.Option(help="Only this queue.", show_default=False)]


def _scope(
    project: Project, name: str | None, supervisor: str | None, queue: str | None, connection: str | None
) -> Pause:
    config, running = project.config, commands.live(project)
    supervisors = {*config.supervisors, *(state.name for state in running)}
    queues = {each for settings in config.supervisors.values() for each in settings.queues}
    queues.update(each for state in running for each in state.queues)
    # What is paused now can be continued, even if the config no longer has it.
    for paused in Controls(project.store).pauses():
        supervisors.update(filter(None, [paused.supervisor]))
        queues.update(filter(None, [paused.queue]))
    pick(name, supervisors | queues, "supervisor or supervised queue")
    if name:
        supervisor, queue = (name, queue) if name in supervisors and not supervisor else (supervisor, name)
    pick(supervisor, supervisors, "supervisor")
    pick(queue, queues, "supervised queue")
    pick(connection, config.connections, "connection")
    return Pause(supervisor, connection, queue)


def _words(what: Pause) -> str:
    return ", ".join(f"{field} {name}" for field, name in what._asdict().items() if name) or "the whole fleet"


def _report_pauses(project: Project, json: bool) -> None:
    agreed, pauses = commands.wait_for_pauses(project), Controls(project.store).pauses()
    if not agreed:
        errors.print("Some supervisors have not acknowledged this yet.")
    if json:
        print_json({"paused": [pause._asdict() for pause in pauses]})
    else:
        console.print(printable(f"Paused: {'; '.join(map(_words, pauses))}." if pauses else "Nothing is paused."))


def pause(
    name: Target = None,
    supervisor: SupervisorOption = None,
    queue: QueueOption = None,
    connection: ConnectionOption = None,
    config: ConfigOption = None,
    env: EnvOption = None,
    json: JsonOption = False,
) -> None:
    """Start no more jobs, on any host, until `continue`. Running jobs finish."""
    project = reach(config, env)
    what = _scope(project, name, supervisor, queue, connection)
    Controls(project.store).pause(what)
    audit(project, "pause", _words(what))
    if not commands.live(project):
        errors.print("No supervisor is running. The pause is kept for `watchbill run`; other workers go on.")
    _report_pauses(project, json)


def resume(
    name: Target = None,
    supervisor: SupervisorOption = None,
    queue: QueueOption = None,
    connection: ConnectionOption = None,
    config: ConfigOption = None,
    env: EnvOption = None,
    json: JsonOption = False,
) -> None:
    """Lift a pause, and the narrower ones inside it."""
    project = reach(config, env)
    what = _scope(project, name, supervisor, queue, connection)
    Controls(project.store).resume(what)
    audit(project, "continue", _words(what))
    _report_pauses(project, json)


def register(app: typer.Typer) -> None:
    app.command()(pause)
    app.command("continue")(resume)

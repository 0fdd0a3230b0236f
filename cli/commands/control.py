"""`pause`, `continue`, `scale`, `reload` and `terminate`."""

from typing import Annotated

import typer

from watchbill.cli.common import (
    ConfigOption,
    ConnectionOption,
    EnvOption,
    Exit,
    JsonOption,
    audit,
    connect,
    console,
    errors,
    pick,
    print_json,
    printable,
)
from watchbill.core import commands
from watchbill.core.config.supervisors import MAX_PROCESSES
from watchbill.core.controls import Controls, Order, Pause
from watchbill.core.errors import WatchbillError
from watchbill.core.project import Project
from watchbill.core.supervisor.generation import LOAD_LIMIT
from watchbill.core.supervisor.pulse import pulses

Target = Annotated[str | None, typer.Argument(help="A supervisor, or else a queue.", show_default="the whole fleet")]
SupervisorOption = Annotated[str | None, typer.Option(help="Only this supervisor.", show_default=False)]
QueueOption = Annotated[str | None, typer.Option(help="Only this queue.", show_default=False)]
AllOption = Annotated[bool, typer.Option("--all", help="Every host, and not only this one.")]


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
    project = connect(config, env, alerts=False)
    what = _scope(project, name, supervisor, queue, connection)
    Controls(project.store).pause(what)
    audit(project, "pause", _words(what))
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
    project = connect(config, env, alerts=False)
    what = _scope(project, name, supervisor, queue, connection)
    Controls(project.store).resume(what)
    audit(project, "continue", _words(what))
    _report_pauses(project, json)


def _order(project: Project, order: Order, everywhere: bool, done: str, json: bool) -> dict[str, str]:
    runs = commands.masters(project, everywhere, order.supervisor)
    if not runs:
        where = "anywhere" if everywhere else "on this host"
        errors.print(printable(f"watchbill: {order.supervisor or 'Watchbill'} is not running {where}."))
    answers = commands.give(project, order, runs, LOAD_LIMIT + 70 if order.action == "reload" else 15)
    if runs:
        audit(
            project, order.action, " on ".join(filter(None, [order.supervisor, ", ".join(sorted(set(runs.values())))]))
        )
    if json:
        print_json([{"host": runs[answer.master], "error": answer.error} for answer in answers])
    for answer in answers:
        if answer.error:
            errors.print(printable(f"watchbill: {runs[answer.master]}: {answer.error}"))
        elif not json:
            console.print(printable(f"{runs[answer.master]}: {done}"))
    # Terminating what is not running has its result already, and deploy scripts do it.
    if any(answer.error for answer in answers) or (not runs and order.action != "terminate"):
        raise typer.Exit(Exit.UNHEALTHY)
    return runs


def scale(
    supervisor: str,
    processes: Annotated[str, typer.Argument(help='A number, or "auto" to follow the config again.')],
    everywhere: AllOption = False,
    config: ConfigOption = None,
    env: EnvOption = None,
    json: JsonOption = False,
) -> None:
    """Fix a supervisor's process count until `watchbill run` restarts."""
    if processes != "auto" and not (processes.isdecimal() and len(processes) < 9 and int(processes) <= MAX_PROCESSES):
        raise WatchbillError(f'The process count is a number from 0 to {MAX_PROCESSES}, or "auto"; not "{processes}".')
    project = connect(config, env, alerts=False)
    pick(supervisor, {*project.config.supervisors, *(state.name for state in commands.live(project))}, "supervisor")
    order = Order(action="scale", supervisor=supervisor, processes=None if processes == "auto" else int(processes))
    _order(project, order, everywhere, f"{supervisor} scaled to {processes}", json)


def reload(
    everywhere: AllOption = False, config: ConfigOption = None, env: EnvOption = None, json: JsonOption = False
) -> None:
    """Start workers on the new code and config, then drain the old ones. If the new do not load, the old stay."""
    _order(connect(config, env, alerts=False), Order(action="reload"), everywhere, "reloaded", json)


def terminate(
    wait: Annotated[bool, typer.Option("--wait", help="Return only once they have stopped.")] = False,
    everywhere: AllOption = False,
    config: ConfigOption = None,
    env: EnvOption = None,
    json: JsonOption = False,
) -> None:
    """Let running jobs finish, then stop."""
    project = connect(config, env, alerts=False)
    local = list(pulses(project.config.path)) if project.config.path else []
    runs = _order(project, Order(action="terminate"), everywhere, "stopping", json)
    if wait and runs:
        commands.wait_until_gone(project, runs)
        commands.wait_until_exited(local)


def register(app: typer.Typer) -> None:
    for command in (pause, scale, reload, terminate):
        app.command()(command)
    app.command("continue")(resume)

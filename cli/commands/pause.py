"""`watchbill pause` and `watchbill continue`."""

from typing import Annotated

import typer

from watchbill.cli.commands import command
from watchbill.cli.options import ConnectionOption, JsonOption, pick
from watchbill.cli.output import answer, warn
from watchbill.cli.project import connect, who
from watchbill.core.errors import WatchbillError
from watchbill.core.fleet.controls import Controls, Pause
from watchbill.core.operations import ordering, pausing
from watchbill.core.project import Project
from watchbill.core.waits import read_status

Target = Annotated[str | None, typer.Argument(help="A supervisor, or else a queue.", show_default="the whole fleet")]
SupervisorOption = Annotated[str | None, typer.Option(help="Only this supervisor.", show_default=False)]
QueueOption = Annotated[str | None, typer.Option(help="Only this queue.", show_default=False)]


def _scope(
    project: Project, name: str | None, supervisor: str | None, queue: str | None, connection: str | None
) -> Pause:
    config, running = project.config, ordering.live(project)
    supervisors = {*config.supervisors, *(state.name for state in running)}
    queues = {each for settings in config.supervisors.values() for each in settings.queues}
    queues.update(each for state in running for each in state.queues)
    # What is paused now can be continued, even if the config no longer has it.
    pauses = Controls(project.store).pauses()
    for paused in pauses:
        supervisors.update(filter(None, [paused.supervisor]))
        queues.update(filter(None, [paused.queue]))
    pick(name, supervisors | queues, "supervisor or supervised queue")
    if name and queue and (supervisor or name not in supervisors):
        raise WatchbillError(f'Both "{name}" and "{queue}" would be the queue. Give one at a time.')
    if name:
        supervisor, queue = (name, queue) if name in supervisors and not supervisor else (supervisor, name)
    pick(supervisor, supervisors, "supervisor")
    pick(queue, queues, "supervised queue")
    pick(connection, {*config.connections, *(each.connection for each in pauses if each.connection)}, "connection")
    what = Pause(supervisor, connection, queue)
    served = [(state.name, state.connection, each) for state in running for each in state.queues]
    for each, settings in config.supervisors.items():
        served += [(each, config.connection_of(each), one) for one in settings.queues]
    if sum(map(bool, what)) > 1 and not any(what.covers(*place) for place in [*served, *pauses]):
        raise WatchbillError(f"No supervisor serves {what.scope}. `watchbill status` shows what each one does.")
    return what


def _report(project: Project, done: str, json: bool, named: list[Pause], **more: object) -> None:
    """`named` are the pauses that `done` has told of."""
    agreed, pauses = ordering.wait_for_pauses(project), Controls(project.store).pauses()
    if not agreed:
        warn("Some supervisors have not acknowledged this yet.")
    others = [pause for pause in pauses if pause not in named]
    rest = f"Still paused: {pausing.in_words(others)}." if others else "Nothing else is paused."
    answer(json, {"paused": [pause._asdict() for pause in pauses], **more}, f"{done} {rest}")


@command()
def pause(
    name: Target = None,
    supervisor: SupervisorOption = None,
    queue: QueueOption = None,
    connection: ConnectionOption = None,
    json: JsonOption = False,
) -> None:
    """Start no more jobs, on any host, until `continue`. Running jobs finish."""
    project = connect(alerts=False, store_only=True)
    what = _scope(project, name, supervisor, queue, connection)
    # First, since a reading can take a while.
    Controls(project.store).pause(what)
    ignored = pausing.record_pause(project, what, who(), read_status(project))
    if going_on := ignored.queues:
        warn(ignored.words)
    if not ordering.live(project):
        warn("No supervisor is running. The pause is kept for `watchbill run`; other workers still take jobs.")
    done = f"Paused {what.scope}{', but only for `watchbill run`' if going_on else ''}."
    _report(project, done, json, [what], not_obeyed=going_on)


@command("continue")
def resume(
    name: Target = None,
    supervisor: SupervisorOption = None,
    queue: QueueOption = None,
    connection: ConnectionOption = None,
    narrower: Annotated[bool, typer.Option("--all", help="Also lift the narrower pauses that it covers.")] = False,
    json: JsonOption = False,
) -> None:
    """Lift a pause. A queue's own pause stays when the fleet's is lifted; if the fleet has none, the queue's goes."""
    project = connect(alerts=False, store_only=True)
    what = _scope(project, name, supervisor, queue, connection)
    found = pausing.resume(project, what, who(), narrower=narrower)
    if found.narrower:
        warn("The narrower pauses stay. Name one to lift it, or add --all.")
    if not found.lifted:
        done = f"Nothing changed: there is no pause of {what.scope}."
    elif found.wider:
        done = f"Lifted the pause of {pausing.in_words(found.lifted)}, but a wider one covers it."
    else:
        done = f"Continued {pausing.in_words(found.lifted)}."
    _report(project, done, json, [], lifted=[pause._asdict() for pause in found.lifted])

"""`watchbill clear` and `watchbill release`."""

from typing import Annotated

import typer

from watchbill.adapters.projects.from_url import project_at
from watchbill.cli.commands import command
from watchbill.cli.options import ConnectionOption, JsonOption, YesOption
from watchbill.cli.output import answer, confirm, warn
from watchbill.cli.project import connect, log_activity
from watchbill.core.errors import WatchbillError
from watchbill.core.execution.services import Services
from watchbill.core.figures import count
from watchbill.core.ledger import Holds
from watchbill.core.operations import hand_back


@command()
def clear(queue: str, yes: YesOption = False, connection: ConnectionOption = None, json: JsonOption = False) -> None:
    """Delete a queue's waiting and held jobs, after asking. Running and failed ones stay."""
    project = connect(connection, alerts=False)
    sizes = {
        name: Holds(project.ledger(name)).size(queue) for name in ([connection] if connection else project.connections)
    }
    having = [name for name, size in sizes.items() if size]
    if len(having) > 1:
        raise WatchbillError(
            f'The connections {", ".join(having)} each have a queue "{queue}"; choose with --connection.'
        )
    cleared = 0
    for name in having:
        confirm(f"Delete {count(sizes[name], 'job')} from {queue} on {name}?", yes)
        cleared = Holds(project.ledger(name)).clear(queue)
        log_activity(project, "clear", f"{count(cleared, 'job')} from {queue} on {name}")
    answer(json, {"cleared": cleared}, f"Deleted {count(cleared, 'job')} from {queue}.")


@command()
def release(
    address: Annotated[
        str | None, typer.Argument(metavar="[URL]", help="The broker's Redis; then no config is needed.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="The same as URL.")] = None,
    namespace: Annotated[str, typer.Option(help="With a URL: [store] namespace, if it was set.")] = "watchbill",
    json: JsonOption = False,
) -> None:
    """Hand every held job back to the framework, with its due time, for stock workers."""
    url = url or address
    project = project_at(url, namespace) if url else connect(alerts=False)
    each = [hand_back.release(Services(project, name)) for name in project.connections] if project else []
    total = hand_back.Released(*map(sum, zip(hand_back.Released(0, 0, 0, 0), *each, strict=True)))
    if total.live:
        warn(
            f"{count(total.live, 'supervisor')} ran until a moment ago, or still run and will hold jobs again. "
            "Stop them, wait for one lease, and release once more."
        )
    text = f"Released {count(total.held + total.recovered, 'job')}."
    if total.failed:
        text += f"\n{count(total.failed, 'job')} had been cut off: see `watchbill failed list --reason crashed`."
    answer(json, total._asdict(), text)

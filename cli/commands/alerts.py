"""`alerts test`, `mute`, `unmute` and `list`."""

from typing import TYPE_CHECKING, Annotated, get_args

import psutil
import typer

from watchbill.adapters.connect import open_project
from watchbill.cli.common import (
    ConfigOption,
    EnvOption,
    Exit,
    JsonOption,
    connect,
    errors,
    print_json,
    printable,
    read_config,
)
from watchbill.core.audit import Audit
from watchbill.core.config.alerts import Kind
from watchbill.core.config.values import parse_duration
from watchbill.core.errors import ConfigError, WatchbillError

if TYPE_CHECKING:
    from watchbill.alerts.mutes import Mute

ConnectionOption = Annotated[str | None, typer.Option("--connection", help="Only on this connection.")]
KindOption = Annotated[str | None, typer.Option("--kind", help="Only this kind of alert, such as long_wait.")]


def test(config: ConfigOption = None, env: EnvOption = None, as_json: JsonOption = False) -> None:
    """Send a trial message to every destination. Exits 1 if one does not take it."""
    from watchbill.alerts.once import send_trial
    from watchbill.alerts.routes import Routes

    project = open_project(read_config(config, env))
    if not (destinations := Routes(project.config.alerts).destinations):
        raise ConfigError("Alerts have nowhere to go. Set webhook_url, or token and channel, in [alerts.slack].")
    results = {name: send_trial(project, destination) for name, destination in destinations.items()}
    if as_json:
        print_json([{"destination": name, "sent": not error, "error": error} for name, error in results.items()])
    for name, error in results.items():
        if error:
            errors.print(printable(f"Could not send to {name}: {error}"))
        elif not as_json:
            print(printable(f"Sent a test message to {name}."))
    raise typer.Exit(Exit.UNHEALTHY if any(results.values()) else Exit.OK)


def mute(
    queue: Annotated[str | None, typer.Argument(help="A queue or a glob. Without it, every alert.")] = None,
    duration: Annotated[str, typer.Option("--for", help="How long, such as 90s, 30m or 1d.")] = "1h",
    connection: ConnectionOption = None,
    kind: KindOption = None,
    reason: Annotated[str, typer.Option(help="Why, for whoever lists the mutes.")] = "",
    config: ConfigOption = None,
    env: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send no messages about some alerts, for a while."""
    from watchbill.alerts.mutes import Mutes
    from watchbill.core.globs import matches
    from watchbill.core.waits import read_status

    try:
        seconds = parse_duration(duration)
    except ValueError as error:
        raise WatchbillError(f"--for: {error}") from None
    if kind not in (None, *get_args(Kind)):
        raise WatchbillError(f"No kind of alert is named {kind!r}. The kinds are {', '.join(get_args(Kind))}.")
    project = connect(config, env, alerts=False)
    if connection not in (None, *project.brokers):
        raise WatchbillError(f"No connection is named {connection!r}. The config has {', '.join(project.brokers)}.")
    made = Mutes(project.store).add(seconds, connection=connection, queue=queue, kind=kind, reason=reason)
    Audit(project.store).record(psutil.Process().username(), "mute", _scope(made))
    if queue and not any(matches([queue], row.queue) for row in read_status(project).queues):
        errors.print(printable(f"No queue matches {queue!r} so far. `watchbill status` lists them."))
    if as_json:
        print_json(made.model_dump())
    else:
        print(f"Muted {_describe(made)}")


def unmute(
    which: Annotated[str | None, typer.Argument(help="A mute's id, or its queue. Without it, every mute.")] = None,
    connection: ConnectionOption = None,
    kind: KindOption = None,
    config: ConfigOption = None,
    env: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """End mutes early. What still fires is announced at the next check."""
    from watchbill.alerts.mutes import Mutes

    store = connect(config, env, alerts=False).store
    mutes = Mutes(store)
    ended = [
        found
        for found in mutes.list()
        if which in (None, found.id, found.queue)
        and connection in (None, found.connection)
        and kind in (None, found.kind)
    ]
    if which is not None and not ended:
        raise WatchbillError(f"No mute matches {which!r}. `watchbill alerts list` shows them.")
    for found in ended:
        mutes.remove(found.id)
        Audit(store).record(psutil.Process().username(), "unmute", _scope(found))
    if as_json:
        print_json([found.model_dump() for found in ended])
    else:
        print("\n".join(f"Unmuted {_scope(found)}." for found in ended) or "Nothing was muted.")


def list_(config: ConfigOption = None, env: EnvOption = None, as_json: JsonOption = False) -> None:
    """Show the alerts that fire and the mutes in force."""
    from watchbill.alerts.mutes import Mutes
    from watchbill.alerts.overview import overview

    project = connect(config, env, senders=False)
    alerts, mutes = overview(project).alerts, Mutes(project.store).list()
    if as_json:
        print_json({"alerts": [each.model_dump() for each in alerts], "mutes": [each.model_dump() for each in mutes]})
        return
    print("\n".join(alert.line for alert in alerts) or "No alert fires.")
    for found in mutes:
        print(f"Muted {_describe(found)}")


def _scope(mute: "Mute") -> str:
    queue = f" on queue {mute.queue!r}" if mute.queue is not None else ""
    connection = f" of connection {mute.connection!r}" if mute.connection else ""
    return f"{mute.kind or 'all'} alerts{queue}{connection}"


def _describe(mute: "Mute") -> str:
    from watchbill.alerts.words import moment, one_line

    reason = f": {one_line(mute.reason)}" if mute.reason else "."
    return f"{_scope(mute)} until {moment(mute.until)} (id {mute.id}){reason}"


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Try, mute and list alerts.")
    group.command()(test)
    group.command()(mute)
    group.command()(unmute)
    group.command("list")(list_)
    app.add_typer(group, name="alerts")

"""`alerts test`, `mute`, `unmute` and `list`."""

import glob
from typing import Annotated, get_args

import typer

from watchbill.alerts.checker.once import send_test_message
from watchbill.alerts.incidents.mutes import Mute, Mutes
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.overview import overview
from watchbill.cli.commands import app, command
from watchbill.cli.options import ConnectionOption, Exit, JsonOption, pick
from watchbill.cli.output import answer, print_json, printable, warn
from watchbill.cli.project import connect, locate, log_activity, read_config
from watchbill.core.config.alerts import Kind
from watchbill.core.config.globs import matches
from watchbill.core.config.values import parse_duration
from watchbill.core.errors import ConfigError, WatchbillError
from watchbill.core.figures import one_line, stamp
from watchbill.core.figures import seconds as in_words
from watchbill.core.waits import read_status

KindOption = Annotated[str | None, typer.Option("--kind", help="Only this kind of alert, such as long_wait.")]
RuleOption = Annotated[str | None, typer.Option("--rule", help="Only the alerts of this rule.")]
SupervisorOption = Annotated[str | None, typer.Option("--supervisor", help="Only the alerts about this supervisor.")]
HostOption = Annotated[str | None, typer.Option("--host", help="Only the alerts about supervisors on this host.")]

_OF_SUPERVISORS = ("supervisor_silent", "supervisor_failing")
_OF_NO_QUEUE = {
    *_OF_SUPERVISORS,
    *("missed_run", "failed_list_full", "data_lost", "too_many_alerts"),
    *("redis_unreachable", "broker_unreachable", "broker_alarm"),
}

group = typer.Typer(no_args_is_help=True, help="Test, mute and list alerts.")
app.add_typer(group, name="alerts")


@command(group=group)
def test(as_json: JsonOption = False) -> None:
    """Send a test message to every destination. Exits 1 if one does not take it."""
    project = locate(read_config())
    if not (destinations := Routes(project.config.alerts).destinations):
        raise ConfigError("Alerts have no destination. Set webhook_url, or token and channel, in [alerts.slack].")
    results = {name: send_test_message(project, destination) for name, destination in destinations.items()}
    if as_json:
        print_json([{"destination": name, "sent": not error, "error": error} for name, error in results.items()])
    for name, error in results.items():
        if error:
            warn(f"Could not send to {name}: {error}")
        elif not as_json:
            print(printable(f"Sent a test message to {name}."))
    raise typer.Exit(Exit.UNHEALTHY if any(results.values()) else Exit.OK)


@command(group=group)
def mute(
    queue: Annotated[str | None, typer.Argument(help="A queue or a glob. Without it, every alert.")] = None,
    duration: Annotated[str, typer.Option("--for", help="How long, such as 90s, 30m or 1d.")] = "1h",
    connection: ConnectionOption = None,
    kind: KindOption = None,
    rule: RuleOption = None,
    supervisor: SupervisorOption = None,
    host: HostOption = None,
    reason: Annotated[str, typer.Option(help="Why, for whoever lists the mutes.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Send no messages about some alerts, for a while."""
    try:
        seconds = parse_duration(duration)
    except ValueError as error:
        raise WatchbillError(f"--for: {error}") from None
    if kind not in (None, *get_args(Kind)):
        raise WatchbillError(f"No kind of alert is named {kind!r}. The kinds are {', '.join(get_args(Kind))}.")
    if rule and (supervisor or host or kind not in (None, "rule")):
        raise WatchbillError("--rule cannot go with --supervisor, --host or another --kind: no alert is both.")
    if (supervisor or host) and kind not in (None, *_OF_SUPERVISORS):
        raise WatchbillError(f"A {kind} alert names no supervisor or host. Leave that option out.")
    if queue is not None and (supervisor or host or kind in _OF_NO_QUEUE):
        raise WatchbillError(f"An alert about {kind or 'a supervisor'} names no queue. Leave the queue out.")
    project = connect(connection, alerts=rule is not None, senders=False, store_only=True)
    status = read_status(project)
    pick(rule, {each.name for each in project.config.alerts.rules}, "rule")
    pick(supervisor, {*project.config.supervisors, *(state.name for state in status.supervisors)}, "supervisor")
    names = {row.queue for row in status.queues}
    # A queue's own name is no glob, even with brackets in it.
    pattern = glob.escape(queue) if queue and queue in names else queue
    kind, name = ("rule", rule) if rule else (kind, supervisor)
    made = Mutes(project.store).add(
        seconds, connection=connection, queue=pattern, kind=kind, name=name, host=host, reason=reason
    )
    log_activity(project, "mute", f"{made.scope} for {in_words(seconds)}")
    if pattern is not None and not any(matches([pattern], each) for each in names):
        warn(f"No queue matches {queue!r} so far. `watchbill status` lists them.")
    if host is not None and all(state.host != host for state in status.supervisors):
        warn(f"No supervisor has reported from {host!r} so far. `watchbill status` lists them.")
    answer(as_json, made.model_dump(), f"Muted {_describe(made)}")


@command(group=group)
def unmute(
    which: Annotated[str | None, typer.Argument(help="A mute's id, or its queue. Without it, every mute.")] = None,
    connection: ConnectionOption = None,
    kind: KindOption = None,
    rule: RuleOption = None,
    supervisor: SupervisorOption = None,
    host: HostOption = None,
    as_json: JsonOption = False,
) -> None:
    """End mutes early. What still fires is announced at once, or by the next `check`."""
    project = connect(alerts=False, store_only=True)
    mutes = Mutes(project.store)
    ended = [
        found
        for found in mutes.list()
        if (which in (None, found.id, found.queue) or glob.escape(which or "") == found.queue)
        and connection in (None, found.connection)
        and kind in (None, found.kind)
        and (rule is None or (found.kind, found.name) == ("rule", rule))
        and (supervisor is None or (found.kind != "rule" and found.name == supervisor))
        and host in (None, found.host)
    ]
    if which is not None and not ended:
        raise WatchbillError(f"No mute matches {which!r}. `watchbill alerts list` shows them.")
    for found in ended:
        mutes.remove(found.id)
        log_activity(project, "unmute", found.scope)
    for other in mutes.list():
        warn(f"Still muted: {_describe(other)}")
    text = "\n".join(f"Unmuted {found.scope}." for found in ended) or "Nothing changed: there is no such mute."
    answer(as_json, [found.model_dump() for found in ended], text)


@command("list", group=group)
def list_(as_json: JsonOption = False) -> None:
    """Show the alerts that fire and the mutes in force."""
    project = connect(senders=False, store_only=True)
    found = overview(project)
    alerts, mutes = found.alerts, Mutes(project.store).list()
    if as_json:
        print_json({"alerts": [each.model_dump() for each in alerts], "mutes": [each.model_dump() for each in mutes]})
        return
    print("\n".join(alert.line for alert in alerts) or "No alert fires.")
    for warning in found.warnings:
        warn(warning)
    for each in mutes:
        print(f"Muted {_describe(each)}")


def _describe(mute: Mute) -> str:
    reason = f": {one_line(mute.reason)}" if mute.reason else "."
    return f"{mute.scope} until {stamp(mute.until)} (id {mute.id}){reason}"

"""`watch` and `check`: alerts without Watchbill's workers."""

import logging
import signal
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from watchbill.adapters.schedules.duties import watching
from watchbill.alerts.checker.checker import Checker
from watchbill.alerts.checker.once import check_once
from watchbill.alerts.overview import Overview
from watchbill.cli.commands import command
from watchbill.cli.options import Exit, JsonOption
from watchbill.cli.output import print_json, printable, warn
from watchbill.cli.project import brokers_in_words, connect, locate, read_config
from watchbill.core.errors import UnreachableError
from watchbill.core.process import log_buffer, logs
from watchbill.core.project import Project
from watchbill.dashboard.api.exporter import serve


@command()
def watch(
    json_logs: Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")] = False,
    metrics_port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve /metrics on this port.")] = None,
    metrics_host: Annotated[str, typer.Option(help="The address for --metrics-port.")] = "127.0.0.1",
) -> None:
    """Watch the queues and send alerts, until stopped. Starts no workers."""
    log_buffer.start(json_logs)
    log = logging.getLogger("watchbill.alerts")
    with ExitStack() as running:
        try:
            for stop in (signal.SIGTERM, signal.SIGINT):
                signal.signal(stop, signal.default_int_handler)
            project = connect(store_only=True)
            _require_a_broker(project)
            running.enter_context(watching(project, project.connections))
            logs.setup(json=json_logs)  # after the application's own logging, which may disable ours
            checker = Checker(project)
            if metrics_port is not None:
                server = serve(project, metrics_host, metrics_port)
                running.callback(server.stop)
                log.info("Serving metrics at %s", server.url)
            running.callback(checker.stop)
            checker.start()
            for line in brokers_in_words(project):
                log.info("%s", line)
            log.info("Watching %s.", ", ".join(project.connections))
            while True:
                signal.pause()
        except KeyboardInterrupt:
            for stop in (signal.SIGTERM, signal.SIGINT):
                signal.signal(stop, signal.SIG_IGN)  # Stopping takes a second at most.
    log.info("Stopped.")


def _require_a_broker(project: Project) -> None:
    """One that is down gets an alert, and must not silence the rest. If none answers, the config is likely wrong."""
    errors = []
    for each in project.connections.values():
        try:
            if each.has_redis:
                each.ledger_address.endpoint.check()
            if each.broker:
                each.broker.check()
        except UnreachableError as error:
            errors.append(error)
    if len(errors) == len(project.connections):
        raise errors[0]


@command()
def check(as_json: JsonOption = False) -> None:
    """Check once and send any alerts. Exits 0 if all is well, 1 if an alert fires, 2 if it could not check."""
    project = locate(read_config())
    # An unreachable Redis is something to alert on. State in a later format is not, and stops us here.
    with suppress(UnreachableError):
        project.check()
    found = check_once(project)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        _report(found)
    for name, error in found.unreachable.items():
        server = "the broker" if name in found.brokers_down else "Redis"
        warn(f"watchbill: could not check, as {server} is unreachable ({name}): {error}")
    if found.unreachable:
        raise typer.Exit(Exit.UNUSABLE)
    if any(not alert.muted for alert in found.alerts):
        raise typer.Exit(Exit.UNHEALTHY)
    muted = {alert.subject for alert in found.alerts if alert.kind == "wait_unknown"}
    raise typer.Exit(Exit.UNUSABLE if {*found.unchecked} - muted else Exit.OK)


def _report(found: Overview) -> None:
    for alert in found.alerts:
        print(alert.line)
    if found.concern and not found.alerts:
        print(printable(f"{found.concern}. No alert fires."))
    elif not found.alerts:
        print(f"OK: no alert fires. Queues checked: {len(found.queues)}.")
    for warning in found.warnings:
        warn(warning)
    for backlog in found.undelivered:
        warn(f"Not yet delivered to {backlog.destination} ({backlog.waiting}): {backlog.error}")

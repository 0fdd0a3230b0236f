"""`watchbill demo`."""

import signal
from importlib.util import find_spec
from typing import Annotated

import typer
from pydantic import ValidationError

from watchbill.cli.commands import app
from watchbill.cli.options import Exit
from watchbill.cli.output import console, warn
from watchbill.core.config.alerts import SlackSettings
from watchbill.core.errors import WatchbillError

INTERRUPTED = 130


@app.command()
def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Keep the shop and the dashboard up, until Ctrl-C.")] = False,
    webhook: Annotated[str | None, typer.Option(help="Send the alerts to this Slack webhook too.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The dashboard's port; 0 picks a free one.")] = 0,
) -> None:
    """Show a flood, a growing pool, an alert and its all-clear, on a Redis of its own."""
    if missing := [name for name in ("celery", "rq") if find_spec(name) is None]:
        raise WatchbillError(f"The demo needs {' and '.join(missing)}. Install the extra: watchbill[demo].")
    try:
        webhook = SlackSettings(webhook_url=webhook).webhook_url
    except ValidationError:
        raise WatchbillError("--webhook must be an http:// or https:// address.") from None

    from watchbill.cli.demo.setup import STOP_SIGNALS, forget_users_settings, start_services

    forget_users_settings()  # before RQ is imported, as it reads its key prefix then
    from watchbill.cli.demo.scenario import Scenario, ScenarioError

    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    dashboard_port = _dashboard_port(port)
    try:
        console.print("Starting Redis and a small shop under `watchbill run`...")
        with start_services(dashboard_port) as services:
            Scenario(services, webhook).run(
                f"http://127.0.0.1:{dashboard_port}/" if dashboard_port else None, keep=keep
            )
    except ScenarioError as error:
        warn(f"watchbill: the demo failed: {error}")
        raise typer.Exit(Exit.UNHEALTHY) from None
    except KeyboardInterrupt:
        warn("Interrupted. Everything has stopped.")
        raise typer.Exit(INTERRUPTED) from None
    console.print("Everything has stopped." + ("" if keep else " Pass --keep to explore the dashboard afterwards."))


def _dashboard_port(asked: int) -> int | None:
    from watchbill.core.redis.private_server import free_port
    from watchbill.dashboard.http.missing_extra import require_extra

    try:
        require_extra("The dashboard")
    except WatchbillError as error:
        warn(f"{error} Going on without it.")
        return None
    return asked or free_port()

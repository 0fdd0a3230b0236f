"""`watchbill dashboard`."""

import os
import signal
from typing import Annotated

import typer
from redis import RedisError

from watchbill.adapters.projects.opening import open_project
from watchbill.cli.commands import command
from watchbill.cli.options import chosen
from watchbill.cli.output import warn
from watchbill.core.config import load_config
from watchbill.core.config.connections import is_loopback
from watchbill.core.errors import ConfigError, UnreachableError
from watchbill.core.process import log_buffer

PASSWORD_VARIABLE = "WATCHBILL_DASHBOARD_PASSWORD"


@command()
def dashboard(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8377,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a password.")] = "127.0.0.1",
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every change.")] = False,
) -> None:
    """Serve the web pages, /api/status, /metrics and /healthz."""
    from watchbill.dashboard.http.missing_extra import require_extra

    require_extra("The dashboard")
    from watchbill.dashboard import Access
    from watchbill.dashboard.handler import Dashboard
    from watchbill.dashboard.http.messages import Request, Response
    from watchbill.dashboard.http.server import Server
    from watchbill.dashboard.http.sign_in import SignIn

    log_buffer.start(json=False)
    settings = load_config(chosen.config, chosen.env, senders=False, dashboard=False, export=True)
    # The config's own password is read only if it is needed: it may name a variable that is not set here.
    password = (
        os.environ.get(PASSWORD_VARIABLE) or load_config(settings.path, chosen.env, senders=False).dashboard.password
    )
    if not is_loopback(host) and not password:
        raise ConfigError(
            f"Refusing to serve on {host} without a password: whoever reaches it could read and retry jobs. "
            f"Set {PASSWORD_VARIABLE} or [dashboard] password."
        )
    sign_in = SignIn(password, settings.dashboard.url, check_host=is_loopback(host))
    pages = Dashboard(open_project(settings))
    try:
        pages.project.check()
    except (UnreachableError, RedisError) as error:
        # During an outage, the page that says so is the one that is wanted.
        warn(f"watchbill: {error}")

    def handle(request: Request) -> Response:
        request = pages.locate(request)
        return pages.handle(request, Access(user=sign_in.admit(request), read_only=read_only))

    server = Server(handle, host, port)
    pages.readings.keep_warm()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"The dashboard is at {server.url}/", flush=True)
    server.run()

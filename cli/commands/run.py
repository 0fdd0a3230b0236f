"""`watchbill run` and `watchbill alive`."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.cli.common import ConfigOption, EnvOption, Exit, JsonOption, console, leading, print_json, read_config
from watchbill.core import logs
from watchbill.core.config import Config, find_config
from watchbill.core.controls import Order
from watchbill.core.errors import ConfigError
from watchbill.core.project import Project
from watchbill.core.supervisor.pulse import STALE, pulses

if TYPE_CHECKING:
    from watchbill.core.supervisor.master import Master


def run(
    supervisor: Annotated[list[str] | None, typer.Option(help="Run only this one. May be repeated.")] = None,
    reload: Annotated[bool, typer.Option("--reload", help="Reload when files change, for development.")] = False,
    metrics_port: Annotated[int | None, typer.Option(help="Serve /metrics and /healthz on this port.")] = None,
    metrics_host: Annotated[str, typer.Option(help="The address for --metrics-port.")] = "127.0.0.1",
    json_logs: Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")] = False,
    config: ConfigOption = None,
    env: EnvOption = None,
) -> None:
    """Run the supervisors and the checker, in the foreground."""
    from watchbill.adapters.connect import prepare_path
    from watchbill.alerts.checker import Checker
    from watchbill.core.supervisor.master import Master

    def read() -> Config:
        found = read_config(config, env)
        prepare_path(found)
        return found

    @contextlib.contextmanager
    def beside(project: Project) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            checker = Checker(project)
            checker.start()
            stack.callback(checker.stop)
            if metrics_port is not None:
                from watchbill.dashboard.exporter import serve

                stack.callback(serve(project, metrics_host, metrics_port).stop)
            yield

    logs.setup(json_logs)
    master = Master(read, "watchbill.adapters.pool", beside, only=supervisor or [], json_logs=json_logs)
    with _reloading(master, _config_file(config)) if reload else contextlib.nullcontext():
        master.run()


@contextlib.contextmanager
def _reloading(master: "Master", config: Path) -> Iterator[None]:
    import watchfiles

    stop, watched = threading.Event(), watchfiles.PythonFilter(extra_extensions=[".toml"])

    def watch() -> None:
        for _ in watchfiles.watch(config.parent, watch_filter=watched, stop_event=stop, raise_interrupt=False):
            master.order(Order(action="reload"))

    thread = threading.Thread(target=watch, name="reloader", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _config_file(config: Path | None) -> Path:
    if found := find_config(config or leading.config):
        return found
    raise ConfigError("There is no watchbill.toml in this folder or above it. Run `watchbill init`.")


def alive(config: ConfigOption = None, env: EnvOption = None, json: JsonOption = False) -> None:
    """Exit 0 if this host's supervisors are looping, else 1. Needs neither Redis nor the application."""
    runs = pulses(_config_file(config))
    quiet = max(runs.values(), default=None)
    well = quiet is not None and quiet <= STALE
    if json:
        print_json({"alive": well, "pids": sorted(runs), "quiet_s": quiet})
    elif quiet is None:
        console.print("Watchbill is not running on this host with this config.")
    else:
        console.print("Alive." if well else f"A supervisor has not looped for {quiet:.0f} s.")
    raise typer.Exit(Exit.OK if well else Exit.UNHEALTHY)


def register(app: typer.Typer) -> None:
    app.command()(run)
    app.command()(alive)

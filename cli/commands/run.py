"""`watchbill run` and `watchbill alive`."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.cli.common import (
    ConfigOption,
    EnvOption,
    Exit,
    JsonOption,
    config_file,
    console,
    print_json,
    read_config,
)
from watchbill.core import logs
from watchbill.core.config import Config
from watchbill.core.controls import Order
from watchbill.core.project import Project
from watchbill.core.supervisor.local import STALE, ask_local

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
    from watchbill.core.waits import read_status

    def read() -> Config:
        found = read_config(config, env)
        prepare_path(found)
        return found

    def beside(project: Project) -> contextlib.AbstractContextManager[None]:
        checker = Checker(project)
        read_status(project)  # arrivals are counted from the first sample, so it comes before any job is taken
        return checking(project, checker)

    @contextlib.contextmanager
    def checking(project: Project, checker: Checker) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            checker.start()
            stack.callback(checker.stop)
            if metrics_port is not None:
                from watchbill.dashboard.exporter import serve

                stack.callback(serve(project, metrics_host, metrics_port).stop)
            yield

    logs.setup(json_logs)
    master = Master(read, "watchbill.adapters.pool", beside, only=supervisor or [], json_logs=json_logs)
    with _reloading(master, config_file(config)) if reload else contextlib.nullcontext():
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


def alive(config: ConfigOption = None, env: EnvOption = None, json: JsonOption = False) -> None:
    """Exit 0 if this host's supervisors are looping, else 1. Needs neither Redis nor the application."""
    runs = ask_local(config_file(config), None, 5)
    stuck = [run for run in runs if run.quiet_s is None or run.quiet_s > STALE]
    well = bool(runs) and not stuck
    if json:
        print_json({"alive": well, "pids": sorted(run.pid for run in runs)})
    elif stuck:
        console.print(f"The supervisors of process {stuck[0].pid} are not looping.")
    else:
        console.print("Alive." if well else "Watchbill is not running on this host with this config.")
    raise typer.Exit(Exit.OK if well else Exit.UNHEALTHY)


def register(app: typer.Typer) -> None:
    app.command()(run)
    app.command()(alive)

"""`watchbill run`."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from watchbill.adapters.loading.importing import prepare_path
from watchbill.adapters.projects.last_resolved import remember
from watchbill.adapters.schedules.unserved import looking_after_unserved
from watchbill.alerts.checker.checker import Checker
from watchbill.cli.commands import command
from watchbill.cli.project import brokers_in_words, config_file, read_config
from watchbill.core.config import Config
from watchbill.core.errors import WatchbillError
from watchbill.core.fleet.controls import Order
from watchbill.core.process import log_buffer, logs
from watchbill.core.project import Project
from watchbill.core.supervisor.master.master import Master
from watchbill.core.waits import read_status
from watchbill.dashboard.api.exporter import serve


@command()
def run(
    supervisor: Annotated[list[str] | None, typer.Option(help="Run only this one. May be repeated.")] = None,
    reload: Annotated[bool, typer.Option("--reload", help="Reload when files change, for development.")] = False,
    metrics_port: Annotated[int | None, typer.Option(help="Serve /metrics and /healthz on this port.")] = None,
    metrics_host: Annotated[str, typer.Option(help="The address for --metrics-port.")] = "127.0.0.1",
    json_logs: Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")] = False,
) -> None:
    """Run the supervisors and the checker, in the foreground."""
    if reload and not find_spec("watchfiles"):
        raise WatchbillError("--reload needs watchfiles. Run `pip install watchfiles`.")

    def read(path: Path) -> Config:
        found = read_config(path)
        prepare_path(found)
        return found

    def beside(project: Project) -> contextlib.AbstractContextManager[None]:
        remember(project)
        for line in brokers_in_words(project):
            logging.getLogger("watchbill.master").info("%s", line)
        checker = Checker(project)
        read_status(project)  # arrivals are counted from the first sample, so it comes before any job is taken
        return checking(project, checker)

    @contextlib.contextmanager
    def checking(project: Project, checker: Checker) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(looking_after_unserved(project, json_logs))
            checker.start()
            stack.callback(checker.stop)
            if metrics_port is not None:
                stack.callback(serve(project, metrics_host, metrics_port).stop)
            yield

    path = config_file()
    log_buffer.start(json_logs)
    logs.setup(json_logs)
    master = Master(
        path, read, "watchbill.adapters.workers.pool_main", beside, only=supervisor or [], json_logs=json_logs
    )
    with _reloading(master, path) if reload else contextlib.nullcontext():
        master.run()


@contextlib.contextmanager
def _reloading(master: Master, config: Path) -> Iterator[None]:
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

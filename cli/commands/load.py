"""`load`: send test traffic, with an incident in it, to real workers."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer
from rich.progress import MofNCompleteColumn, Progress

from watchbill.adapters import registry
from watchbill.adapters.load.play import play
from watchbill.cli import quantities
from watchbill.cli.commands import command
from watchbill.cli.options import JsonOption
from watchbill.cli.output import answer, errors, warn
from watchbill.cli.project import connect
from watchbill.core.config import Config
from watchbill.core.errors import WatchbillError
from watchbill.core.figures import count, seconds
from watchbill.core.project import Project
from watchbill.core.scaling.capacity.traffic import Arrival, Recipe, Shape, synthetic

LATE_S = 2


@command()
def load(
    shape: Annotated[Shape, typer.Argument(help="The shape of the traffic.")],
    queue: Annotated[list[str], typer.Option("--queue", "-q", help="A queue to send to. May be repeated.")],
    rate: quantities.Rate = 5,
    runtime: quantities.Runtime = 0.5,
    duration: quantities.Length = 180,
    factor: quantities.Factor = 10,
    cv2: quantities.Spread = 0,
    seed: quantities.Seed = 0,
    connection: quantities.Connection = None,
    json: JsonOption = False,
) -> None:
    """Send synthetic jobs, which only sleep, to the queues given. Real jobs there will wait behind them."""
    queues = list(dict.fromkeys(queue))
    if not all(0 < len(name) <= 256 for name in queues):
        raise WatchbillError("A queue's name is 1 to 256 characters.")
    traffic = synthetic(Recipe(shape, rate, runtime, duration, factor, cv2, seed), queues)
    project = connect(connection, alerts=False)
    connection = _connection(project.config, queues, connection)
    for name in queues:
        if not project.config.supervisors_of(connection, name):
            warn(f"No supervisor serves {name}: its jobs need a worker with Watchbill installed.")
    began = time.monotonic()
    sent, late_s = _send(project, connection, queues, traffic)
    took = time.monotonic() - began
    about = {"shape": shape, "connection": connection, "queues": queues, "planned": len(traffic), "sent": sent}
    about |= {"seconds": round(took, 3), "late_s": round(late_s, 3)}
    behind = f" Sending fell up to {seconds(late_s)} behind the shape." if late_s > LATE_S else ""
    answer(json, about, f"Sent {sent:,} of {count(len(traffic), 'job')} in {seconds(took)}.{behind}")
    if sent < len(traffic):
        raise KeyboardInterrupt


def _connection(config: Config, queues: Sequence[str], named: str | None) -> str:
    serving = [name for name in config.connections if any(config.supervisors_of(name, queue) for queue in queues)]
    candidates = [named] if named else serving or list(config.connections)
    if len(candidates) > 1:
        raise WatchbillError(f"Say which connection with --connection: {', '.join(candidates)}.")
    return candidates[0]


def _send(project: Project, connection: str, queues: Sequence[str], traffic: Sequence[Arrival]) -> tuple[int, float]:
    sent, late_s, shown_at = 0, 0.0, 0.0
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with (
        registry.module(project.connections[connection].adapter, "sender").sender(project, connection) as send,
        Progress(*columns, console=errors) as progress,
    ):
        task = progress.add_task("Sending", total=len(traffic))
        with suppress(KeyboardInterrupt):
            for late in play(traffic, send):
                sent, late_s = sent + 1, max(late_s, late)
                progress.advance(task)
                if time.monotonic() - shown_at >= 1 or sent == len(traffic):
                    shown_at = time.monotonic()
                    progress.update(task, description=_state(project, connection, queues))
    return sent, late_s


def _state(project: Project, connection: str, queues: Sequence[str]) -> str:
    summaries = project.ledger(connection).summaries(queues).values()
    waiting = sum(summary.listed + summary.ready for summary in summaries)
    return f"{waiting:,} waiting, {sum(summary.running for summary in summaries):,} running; sent"

"""`watchbill scale`, `reload` and `terminate`: orders to the runs on this host, or on all."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer
from redis import RedisError

from watchbill.cli.commands import command
from watchbill.cli.options import Exit, JsonOption, pick
from watchbill.cli.output import print_json, say, warn
from watchbill.cli.project import config_file, connect, log_activity, who
from watchbill.core.config.supervisors import MAX_PROCESSES
from watchbill.core.errors import WatchbillError
from watchbill.core.fleet.controls import Order
from watchbill.core.fleet.roster import this_host
from watchbill.core.operations import ordering
from watchbill.core.supervisor.master.generation import LOAD_LIMIT
from watchbill.core.supervisor.master.local_socket import ask_local

AllOption = Annotated[bool, typer.Option("--all", help="Every host, and not only this one.")]
Answers = list[tuple[str, str | None]]  # host, error


def _give(order: Order, everywhere: bool, wait: bool = False) -> Answers:
    timeout = LOAD_LIMIT + 70 if order.action == "reload" else 15
    file = config_file()
    here = ask_local(file, None, 5)
    if not everywhere and any(order.supervisor in (None, *run.supervisors) for run in here):
        answers = [(this_host(), reply.error) for reply in ask_local(file, order, timeout)]
    else:
        # Also for a run on this host under another user, or with its own temporary folder.
        project = connect(alerts=False, store_only=True)
        running = (state.name for state in ordering.live(project))
        pick(order.supervisor, {*project.config.supervisors, *running}, "supervisor")
        runs = ordering.masters(project, everywhere, order.supervisor)
        answers = [(runs[answer.master], answer.error) for answer in ordering.give(project, order, runs, timeout)]
        if wait:
            ordering.wait_until_gone(project, runs)
    if wait and not any(error for _, error in answers):
        ordering.wait_until_exited([run.pid for run in here])
    return answers


def _report(
    answers: Answers,
    done: Callable[[str], str],
    json: bool,
    *,
    needs_a_run: bool = True,
    facts: dict[str, Any] | None = None,
) -> None:
    if json:
        print_json([{"host": host, "error": error, **(facts or {}).get(host, {})} for host, error in answers])
    if not answers:
        warn("watchbill: It is not running here. --all reaches other hosts.")
    for host, error in answers:
        if error:
            warn(f"watchbill: {host}: {error}")
        elif not json:
            say(f"{host}: {done(host)}")
    if any(error for _, error in answers) or (needs_a_run and not answers):
        raise typer.Exit(Exit.UNHEALTHY)


@command()
def scale(
    supervisor: str,
    processes: Annotated[str, typer.Argument(help='A number, or "auto" to follow the config again.')],
    everywhere: AllOption = False,
    json: JsonOption = False,
) -> None:
    """Set a supervisor's process count until `watchbill run` restarts."""
    if processes != "auto" and not (processes.isdecimal() and len(processes) < 9 and int(processes) <= MAX_PROCESSES):
        raise WatchbillError(f'The process count is a number from 0 to {MAX_PROCESSES}, or "auto"; not "{processes}".')
    order = Order(action="scale", supervisor=supervisor, processes=None if processes == "auto" else int(processes))
    answers, scaled = _give(order, everywhere), dict[str, ordering.Scaled]()
    # The order itself may have needed neither Redis nor the application.
    with suppress(WatchbillError, RedisError):
        if answers:
            project = connect(alerts=False, store_only=True)
            scaled = ordering.wait_for_scale(project, order, {host for host, error in answers if not error})
            log_activity(project, "scale", ordering.scale_entry(order, answers, scaled))
    done = {host: f"{supervisor} scaled {found.words}" for host, found in scaled.items()}
    facts = {host: {"processes": found.processes, "reason": found.reason} for host, found in scaled.items()}
    unconfirmed = f"{supervisor} was told to scale to {processes}, and has not confirmed it"
    _report(answers, lambda host: done.get(host, unconfirmed), json, facts=facts)


@command()
def reload(everywhere: AllOption = False, json: JsonOption = False) -> None:
    """Start workers on the new code and config, then drain the old ones. If the new do not load, the old stay."""
    _report(_give(Order(action="reload", who=who()), everywhere), lambda _: "reloaded", json)


@command()
def terminate(
    wait: Annotated[bool, typer.Option("--wait", help="Return only once they have stopped.")] = False,
    everywhere: AllOption = False,
    json: JsonOption = False,
) -> None:
    """Let running jobs finish, then stop."""
    answers = _give(Order(action="terminate", who=who()), everywhere, wait)
    # With nothing running, a deploy script already has what it asked for.
    _report(answers, lambda _: "stopped" if wait else "stopping", json, needs_a_run=False)

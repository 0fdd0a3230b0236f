"""`watchbill alive`."""

import typer

from watchbill.cli.commands import command
from watchbill.cli.options import Exit, JsonOption
from watchbill.cli.output import answer
from watchbill.cli.project import config_file
from watchbill.core.supervisor.master.local_socket import ask_local
from watchbill.core.supervisor.messages import STALE


@command()
def alive(json: JsonOption = False) -> None:
    """Exit 0 if this host's supervisors can run jobs, else 1. Needs neither Redis nor the application."""
    runs = ask_local(config_file(), None, 5)
    problems = [] if runs else ["Watchbill is not running on this host with this config."]
    for run in runs:
        if run.quiet_s is None or run.quiet_s > STALE:
            problems.append(f"The supervisors of process {run.pid} have stopped responding.")
        problems += [f"The supervisor {name} cannot run jobs: {reason}" for name, reason in run.stuck.items()]
    dropped = sum(run.dropped_log_lines for run in runs)
    pids, text = sorted(run.pid for run in runs), "\n".join(problems) or "Alive."
    if dropped:
        text += f"\n{dropped} log lines were dropped, because the log's reader did not keep up."
    answer(json, {"alive": not problems, "pids": pids, "problems": problems, "dropped_log_lines": dropped}, text)
    raise typer.Exit(Exit.UNHEALTHY if problems else Exit.OK)

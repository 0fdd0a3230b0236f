"""`watchbill doctor`."""

import contextlib
import sys

import typer
from rich.padding import Padding
from rich.text import Text

from watchbill.adapters.doctor.examination import examine
from watchbill.adapters.projects.opening import open_project
from watchbill.cli.commands import command
from watchbill.cli.options import Exit, JsonOption, chosen
from watchbill.cli.output import console, print_json, printable
from watchbill.cli.project import say_brokers
from watchbill.core.config import load_config

_STYLES = {"error": "bold red", "warning": "yellow", "info": "cyan"}


@command()
def doctor(as_json: JsonOption = False) -> None:
    """Look for problems in the config, the application and Redis. Exits 1 if it finds an error."""
    project = open_project(load_config(chosen.config, chosen.env, dashboard=False, allow_inert=True, export=True))
    say_brokers(project, as_json)
    project.check()
    with contextlib.redirect_stdout(sys.stderr):  # job modules may print as they are imported
        findings = examine(project)
    if as_json:
        print_json({"findings": [finding.model_dump() for finding in findings]})
    elif not findings:
        console.print("Nothing to report.")
    for finding in () if as_json else findings:
        console.print(Text.assemble((finding.severity, _STYLES[finding.severity]), " ", (finding.code, "bold")))
        console.print(Padding(Text(printable(f"{finding.message}\nFix: {finding.fix}")), (0, 0, 1, 2), expand=False))
    if any(finding.severity == "error" for finding in findings):
        raise typer.Exit(Exit.UNHEALTHY)

"""One module for each group of commands. cli/main.py imports only the one that is asked for."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from watchbill.cli.options import ConfigOption, EnvOption, chosen

Command = Callable[..., None]

# Typer's own tracebacks can show local variables, which hold passwords and job arguments.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_SHARED = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
    for name, option in (("config", ConfigOption), ("env", EnvOption))
]


def command(name: str | None = None, group: typer.Typer = app) -> Callable[[Command], Command]:
    """Add a command that also takes --config and --env."""

    def add(function: Command) -> Command:
        @functools.wraps(function)
        def run(config: Path | None, env: str | None, **options: Any) -> None:
            chosen.config, chosen.env = config or chosen.config, env or chosen.env
            function(**options)

        # Typer reads a command's options from its signature.
        own = inspect.signature(function).parameters.values()
        run.__signature__ = inspect.Signature([*own, *_SHARED])  # type: ignore[attr-defined]
        group.command(name)(run)
        return function

    return add

"""The `watchbill` command. Each module of cli/commands adds its commands in `register(app)`."""

import importlib
import pkgutil
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from redis import RedisError

from watchbill.cli import commands
from watchbill.cli.common import ConfigOption, EnvOption, Exit, errors, leading, printable
from watchbill.core.errors import WatchbillError


def _print_version(asked: bool) -> None:
    if asked:
        print(f"watchbill {version('watchbill')}")
        raise typer.Exit


def _options(
    config: ConfigOption = None,
    env: EnvOption = None,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print it.")] = False,
) -> None:
    """Supervisors, wait-time alerts and job policies for Celery and RQ."""
    leading.config, leading.env = config, env


def build() -> typer.Typer:
    # Typer's own tracebacks can show local variables, which hold passwords and job arguments.
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def run(app: typer.Typer) -> None:
    try:
        app(prog_name="watchbill")
    except WatchbillError as error:
        errors.print(printable(f"watchbill: {error}"))
        sys.exit(Exit.UNUSABLE)
    except RedisError as error:
        errors.print(printable(f"watchbill: Redis: {error}"))
        sys.exit(Exit.UNUSABLE)

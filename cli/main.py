"""The `watchbill` command. Each module of cli/commands adds its commands as it is imported."""

import importlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer
from redis import RedisError

from watchbill.cli import commands
from watchbill.cli.options import ConfigOption, EnvOption, Exit, chosen
from watchbill.cli.output import warn
from watchbill.core.errors import WatchbillError

# Every other command is in the module of its own name.
_MODULE_OF = {
    **dict.fromkeys(["scale", "reload", "terminate"], "control"),
    **dict.fromkeys(["clear", "release"], "queues"),
    "continue": "pause",
    "check": "watch",
}
_WITH_VALUE = ("--config", "-c", "--env")  # the options that may come before a command


def _print_version(asked: bool) -> None:
    if asked:
        print(f"watchbill {version('watchbill')}")
        raise typer.Exit


@commands.app.callback()
def _options(
    config: ConfigOption = None,
    env: EnvOption = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Supervisors, wait-time alerts and job policies for Celery and RQ."""
    chosen.config, chosen.env = config, env


def build(words: Sequence[str] = ()) -> typer.Typer:
    """With the command that `words` name, or else with all. Importing all takes a third longer."""
    modules = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    while words and words[0].startswith(_WITH_VALUE):
        words = words[2 if words[0] in _WITH_VALUE else 1 :]
    named = _MODULE_OF.get(words[0], words[0]) if words else None
    for name in [named] if named in modules else modules:
        importlib.import_module(f"{commands.__name__}.{name}")
    return commands.app


def run(app: typer.Typer) -> None:
    try:
        app(prog_name="watchbill")
    except WatchbillError as error:
        warn(f"watchbill: {error}")
        sys.exit(Exit.UNUSABLE)
    except RedisError as error:
        warn(f"watchbill: Redis: {error}")
        sys.exit(Exit.UNUSABLE)

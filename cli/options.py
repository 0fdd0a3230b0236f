"""The options and exit codes that commands share."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Annotated

import typer

from watchbill.core.config.problems import choices
from watchbill.core.errors import WatchbillError


class Exit(IntEnum):
    OK = 0
    UNHEALTHY = 1  # an alert fires, doctor found an error, or an order failed
    UNUSABLE = 2  # bad usage or config, or Redis could not be asked


ConfigOption = Annotated[Path | None, typer.Option("--config", "-c", help="The config file.", show_default=False)]
EnvOption = Annotated[str | None, typer.Option("--env", help="The environment to apply.", show_default=False)]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
ConnectionOption = Annotated[str | None, typer.Option(help="Only this connection.", show_default=False)]
YesOption = Annotated[bool, typer.Option("--yes", "-y", "--force", help="Do not ask.")]


@dataclass
class _Chosen:
    """--config and --env, whether they came before the command's name or after it."""

    config: Path | None = None
    env: str | None = None


chosen = _Chosen()


def pick(word: str | None, names: Iterable[str], what: str) -> None:
    """Refuse a name that the config does not have."""
    if word is not None and word not in names:
        raise WatchbillError(f'There is no {what} "{word}". {choices(word, names)}')

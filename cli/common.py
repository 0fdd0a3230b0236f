"""What every command shares: options, exit codes, opening the project, and printing."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any

import psutil
import typer
from rich.console import Console

from watchbill.adapters.projects.last_resolved import open_or_recall
from watchbill.core.config import Config, find_config, load_config
from watchbill.core.config.problems import choices
from watchbill.core.errors import WatchbillError
from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.fleet.roster import this_host
from watchbill.core.project import Project


class Exit(IntEnum):
    OK = 0
    UNHEALTHY = 1  # an alert fires, doctor found an error, or an order failed
    UNUSABLE = 2  # bad usage or config, or Redis could not be asked


ConfigOption = Annotated[Path | None, typer.Option("--config", "-c", help="The config file.", show_default=False)]
EnvOption = Annotated[str | None, typer.Option("--env", help="The environment to apply.", show_default=False)]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
ConnectionOption = Annotated[str | None, typer.Option(help="Only this connection.", show_default=False)]
YesOption = Annotated[bool, typer.Option("--yes", "-y", "--force", help="Do not ask.")]

# Names come from users and their producers, so nothing printed is read as markup or emoji codes.
console = Console(markup=False, emoji=False, highlight=False)
errors = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


@dataclass
class _Leading:
    """The options given before the command's name."""

    config: Path | None = None
    env: str | None = None


leading = _Leading()


def read_config(config: Path | None, env: str | None, *, alerts: bool = True, senders: bool = True) -> Config:
    """With `senders=False` the alert rules are read, but none of the operators' secrets."""
    path, name = config or leading.config, env or leading.env
    return load_config(path, name, alerts=alerts, senders=senders, dashboard=senders, export=True)


def config_file(config: Path | None) -> Path:
    if found := find_config(config or leading.config):
        return found
    raise WatchbillError("There is no watchbill.toml in this folder or above it. Run `watchbill init`.")


def locate(config: Config) -> Project:
    """The project, even while its application does not load. Redis is not asked."""
    return open_or_recall(config, lambda warning: errors.print(printable(warning)))


def connect(config: Path | None, env: str | None, *, alerts: bool = True, senders: bool = True) -> Project:
    """The project, with its Redis servers answering."""
    project = locate(read_config(config, env, alerts=alerts, senders=senders))
    project.check()
    return project


def brokers_in_words(project: Project) -> list[str]:
    """An endpoint's text has no password."""
    return [f"The broker of {name} is {each.transport.endpoint}." for name, each in project.connections.items()]


def say_brokers(project: Project, as_json: bool) -> None:
    for line in brokers_in_words(project):
        (errors if as_json else console).print(printable(line), soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def who() -> str:
    return f"{psutil.Process().username()}@{this_host()}"


def log_activity(project: Project, action: str, target: str) -> None:
    ActivityLog(project.store).record(who(), action, target)


def pick(word: str | None, names: Iterable[str], what: str) -> None:
    """Refuse a name that the config does not have."""
    if word is not None and word not in names:
        raise WatchbillError(f'There is no {what} "{word}". {choices(word, names)}')


def confirm(question: str, yes: bool) -> None:
    if not yes and not typer.confirm(printable(question), err=True):
        raise typer.Exit(Exit.UNHEALTHY)

"""Printing to the terminal, and asking."""

import json
from typing import Any

import typer
from rich.console import Console

from watchbill.cli.options import Exit
from watchbill.core.figures import one_line

# Names come from users and their producers, so nothing printed is read as markup or emoji codes.
console = Console(markup=False, emoji=False, highlight=False)
errors = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return "\n".join(map(one_line, text.split("\n")))


def say(text: str, style: str | None = None) -> None:
    console.print(printable(text), style=style, soft_wrap=True)


def answer(as_json: bool, value: Any, text: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(text)


def warn(text: str) -> None:
    errors.print(printable(text))


def confirm(question: str, yes: bool) -> None:
    if not yes and not typer.confirm(printable(question), err=True):
        raise typer.Exit(Exit.UNHEALTHY)

"""Durations, rates and queues as they are given on the command line."""

import math
from typing import Annotated, Any

import typer

from watchbill.core.config.values import parse_duration, parse_rate

LARGEST = 1e9


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= LARGEST:
        raise typer.BadParameter(f"{text!r} is not a number from 0 to {LARGEST:,.0f}")
    return value


def duration(text: str) -> float:
    try:
        return number(str(parse_duration(text)) if str(text)[-1:].isalpha() else text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def span(text: str) -> float:
    if (value := duration(text)) < 1:
        raise typer.BadParameter("must be a second or more")
    return value


def rate(text: str) -> float:
    try:
        return number(str(parse_rate(text).per_second) if "/" in str(text) else text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def option(parser: Any, help: str) -> Any:
    return typer.Option(parser=parser, metavar=parser.__name__.upper(), help=help)


Rate = Annotated[float, option(rate, 'Jobs a second on each queue, or text such as "300/m".')]
Runtime = Annotated[float, option(duration, "A job's mean runtime.")]
Length = Annotated[float, option(span, "How long the traffic lasts. An incident takes the middle third.")]
Factor = Annotated[float, option(number, "How many times the usual work an incident brings.")]
Spread = Annotated[float, option(number, "The runtime's variance over its squared mean: 0 is even, 1 exponential.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same traffic.")]
Connection = Annotated[str | None, typer.Option(help="Needed if the queue's name does not tell.")]

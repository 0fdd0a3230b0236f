"""Figures and names as the pages write them. What is unknown is a dash, never 0."""

import re

from markupsafe import Markup, escape

from watchbill.core.figures import size, stamp

UNKNOWN = "\N{EN DASH}"


def number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.2g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds <= 0:
        return "0s"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms" if seconds >= 0.001 else "<1ms"
    if seconds < 9.95:
        return f"{seconds:.2g}s"
    whole = round(seconds)
    for length, unit, part, part_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= length:
            rest = whole % length // part
            return f"{whole // length}{unit}" + (f" {rest}{part_unit}" if rest else "")
    return f"{whole}s"


def milliseconds(value: float | None) -> str:
    return duration(None if value is None else value / 1000)


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def words(code: str) -> str:
    """A code such as `no_workers`, for a heading."""
    return code.replace("_", " ").capitalize()


def prose(text: str) -> Markup:
    """Advice as it is written for Slack and the terminal, with its commands in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


FILTERS = {each.__name__: each for each in (number, duration, milliseconds, percent, prose, size, stamp, words)}

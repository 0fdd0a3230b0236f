"""Numbers and names as they are written in reasons, evidence and advice."""

from datetime import UTC, datetime

_UNITS = (("GB", 2**30), ("MB", 2**20), ("kB", 2**10))  # as in Redis's own settings


def seconds(value: float) -> str:
    if 0 < value < 0.9995:
        return f"{max(1, round(value * 1000))} ms"
    if value < 120:
        return f"{round(value, 1 if value < 10 else 0):g} s"
    if value < 7200:
        return f"{value / 60:.0f} min"
    return f"{round(value / 3600, 1):g} h"


def count(number: float, noun: str) -> str:
    whole = round(number)
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{whole:,} {noun if whole == 1 else plural}"


def some(names: list[str], most: int = 5) -> str:
    """A few names for a sentence, however many there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def per_minute(rate: float) -> str:
    return f"{figure(rate)} a minute"


def size(amount: float) -> str:
    for unit, each in _UNITS:
        if amount >= each:
            return f"{round(amount / each, 1):g} {unit}"
    return f"{amount:.0f} bytes"


def stamp(at: float) -> str:
    # Producers write these times, and the calendar ends with the year 9999.
    return datetime.fromtimestamp(min(max(at, 0), 2.5e11), UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def one_line(text: str) -> str:
    """Control characters spelled out, so that a name cannot forge a line of a message or a log."""
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)

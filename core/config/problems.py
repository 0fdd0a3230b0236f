"""Saying what is wrong in a config: the file, the key, and what to write instead."""

import json
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from watchbill.core.errors import ConfigError
from watchbill.core.masking.redaction import redact

MAX_SHOWN = 10

Place = tuple[str | int, ...]


class Problem(NamedTuple):
    place: Place
    text: str


def dotted(place: Place) -> str:
    """A place as TOML would name it, such as jobs."billing.charge".uses[0]."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{toml_key(part[:256])}" for part in place)
    return "".join(parts).removeprefix(".")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)


def nearest(word: str, names: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word[:256], list(names), n=1, cutoff=0.7)), None)


def choices(word: str, names: Iterable[str]) -> str:
    """The end of a sentence about a name that does not exist."""
    names = sorted(names)
    guess = nearest(word, names)
    known = f"Known: {', '.join(names[:30])}." if names else "None is defined."
    return f"Did you mean {guess}? {known}" if guess else known


def refusal(file: Path, problems: Sequence[Problem]) -> ConfigError:
    lines = [redact(f"{dotted(place)}: {text}" if place else text) for place, text in problems[:MAX_SHOWN]]
    if len(problems) > MAX_SHOWN:
        lines.append("and more")
    return ConfigError(f"{file}: {lines[0]}" if len(lines) == 1 else "\n  ".join([f"{file}:", *lines]))

"""A job's arguments as one short line without its secrets: what lists show, history keeps and a search reads."""

import ast
import contextlib
import dataclasses
import json
import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from typing import Any
from uuid import UUID

from watchbill.core.masking.arguments import Job
from watchbill.core.masking.calls import Masker, parameter_names
from watchbill.core.masking.text import MASK, MAX_DEPTH, MAX_TEXT, MAX_VALUES

MAX_LINE = 2000
OBJECT = "<object>"  # stands for a value that only the job's own code can read
_LONGEST_VALUES = (MAX_LINE, 200, 60)  # long values are cut further until the line fits, so that short ones stay
_LONGEST_LOGIN = 300  # in a URL
_CALL = re.compile(r"[\w.<>]+\(.*\)", re.DOTALL)
_NO_ARGUMENTS = re.compile(r"([\w.<>]+\(\))?")
_NO_LITERAL = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)
_ENCODE = json.JSONEncoder(ensure_ascii=False).encode


def summary(masker: Masker, job: str, payload: Mapping[str, Any], func: Job | None = None) -> str:
    """`payload` is as `MessageFormat.payload` gives it, or has the values themselves. Never raises."""
    if not (payload.get("args") or payload.get("kwargs")) and _NO_ARGUMENTS.fullmatch(payload.get("description") or ""):
        return ""
    try:
        call = _within_bounds(with_values(payload))
        line = _line(masker, job, call, func) if any(call.values()) else ""
    except Exception:  # an argument's own code has raised, or a number is too long to write
        return "…"
    return line if len(line) <= MAX_LINE else line[: MAX_LINE - 1] + "…"


def with_values(payload: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments that were written as text become values again, where they are whole and all are literals.

    A description may be the caller's own, written to keep the arguments out of sight. So it gives way to them only
    where it is a call that was cut short, or that has objects in it.
    """
    found = dict(payload)
    if description := payload.get("description"):
        if not _CALL.fullmatch(description):
            return {"description": description}
        with contextlib.suppress(*_NO_LITERAL):
            if isinstance(call := _parsed(description), ast.Call):
                kwargs = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
                return {"args": [ast.literal_eval(each) for each in call.args], "kwargs": kwargs}
    for name, kind in (("args", ast.Tuple | ast.List), ("kwargs", ast.Dict)):
        with contextlib.suppress(*_NO_LITERAL):
            if isinstance(text := payload.get(name), str) and isinstance(node := _parsed(text), kind):
                found[name] = ast.literal_eval(node)
    return found


def _parsed(text: str) -> ast.expr:
    if "..." in text or "\\" in text or len(text) > MAX_TEXT:  # Celery does not escape a backslash
        raise ValueError("it may not be whole")
    return ast.parse(text, mode="eval").body


def _within_bounds(payload: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: payload.get(name) for name in ("args", "kwargs")}
    for longest in _LONGEST_VALUES:
        plain = _Plain(longest)
        call = {name: value if isinstance(value, str) else plain.of(value) for name, value in given.items()}
        if plain.letters < MAX_LINE / 10 or len(_ENCODE(call)) <= MAX_LINE * 0.9:
            break
    # Only the description has the text of objects.
    return call | {"description": payload.get("description") if call["args"] is None or plain.met_object else None}


def _line(masker: Masker, job: str, call: dict[str, Any], func: Job | None) -> str:
    signature = masker.signature(job, func)
    masked = masker.payload(job, {name: value for name, value in call.items() if value is not None}, signature)
    args, kwargs = masked.get("args") or [], masked.get("kwargs") or {}
    parts = [args]
    if isinstance(args, list):
        names = parameter_names(signature, len(args), call["kwargs"] if isinstance(call["kwargs"], dict) else None)
        parts = [f"{name}={_ENCODE(v)}" if name else _ENCODE(v) for name, v in zip(names, args, strict=False)]
    parts += [f"{name}={_ENCODE(v)}" for name, v in kwargs.items()] if isinstance(kwargs, dict) else [kwargs]
    line = ", ".join(map(str, parts)).replace(f'"{MASK}"', MASK)
    return " · ".join(filter(None, [line, masked.get("description")]))


class _Plain:
    """Copies values as JSON has them, within bounds. It calls no object's `repr`, which could query a database."""

    def __init__(self, longest: int) -> None:
        self._longest, self._room = longest, MAX_VALUES
        self.letters, self.met_object = 0, False

    def of(self, value: Any, depth: int = 0) -> Any:
        self._room -= 1
        if self._room < 0 or depth > MAX_DEPTH:
            return "…"
        self.met_object |= value is OBJECT
        if isinstance(value, Enum):
            return self.of(value.value, depth + 1)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, str | bytes | UUID | Decimal | date | time | timedelta | PurePath):
            text = value[: 4 * MAX_LINE + 4].decode(errors="replace") if isinstance(value, bytes) else str(value)
            return self._text(text)
        if isinstance(value, dict):
            return {str(name): self.of(item, depth + 1) for name, item in islice(value.items(), self._room + 1)}
        if isinstance(value, list | tuple | set | frozenset):
            return [self.of(item, depth + 1) for item in islice(value, self._room + 1)]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self.of({f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}, depth)
        self.met_object = True
        return f"<{type(value).__name__}>"

    def _text(self, text: str) -> str:
        """A cut takes the last word and number with it: half of a URL or a card would not be known for a secret."""
        if len(text) > self._longest:
            kept = max(text.rfind(" ", 0, self._longest), self._longest - _LONGEST_LOGIN, 0)
            text = text[:kept].rstrip("0123456789 -") + "…"
        self.letters += len(text)
        return text

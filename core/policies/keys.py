"""Keys, locks and tags, built from a job's arguments by a template or a function."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time
from functools import lru_cache
from string import Formatter
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

from watchbill.core.errors import WatchbillError
from watchbill.core.masking import MASK, Masker
from watchbill.core.masking.arguments import Job, canonical, digest, has_text, named, parameters, receiver, signature_of

KeySource = str | Callable[..., object]

MAX_KEY = 200
DISPATCHED_AT = "dispatched_at"
_NO_DISPATCH_TIME = (
    "it uses dispatched_at, and this job's message does not say when it was dispatched. "
    "Call watchbill.install(app) in the process that sends the job, or pass the date as an argument"
)
_FORMATTER = Formatter()


class KeyBuildError(WatchbillError):
    """A key cannot be built for this job, which therefore must not run."""


class _Field(NamedTuple):
    path: str
    spec: str
    conversion: str | None
    after: str  # the text up to the next field
    reserved: str  # characters that must not appear as they are in the value

    @property
    def name(self) -> str:
        return re.split(r"[.\[]", self.path)[0]


@lru_cache(maxsize=4096)
def _parse(template: str) -> tuple[str, tuple[_Field, ...]]:
    texts, found = [""], []
    for text, path, spec, conversion in _FORMATTER.parse(template):
        texts[-1] += text
        if path is not None:
            found.append((path, spec or "", conversion))
            texts.append("")
    fields = []
    for index, (field, after) in enumerate(zip(found, texts[1:], strict=True), 1):
        # Between two fields there must be a character that the first cannot contain, or 1, 23 would equal 12, 3.
        separator = "" if index == len(found) else next((c for c in after if not c.isalnum() and c != "%"), None)
        fields.append(_Field(*field, f":{after}" if separator is None else after, f"%:{separator or ''}"))
    return texts[0], tuple(fields)


def template_fault(template: str, func: Job | None) -> str | None:
    """What is wrong with a template for this job, as far as can be told without arguments."""
    try:
        fields = _parse(template)[1]
    except ValueError as error:
        return f"is not a template: {error}"
    known = parameters(func) if func else None
    for field in fields:
        if not field.name.isidentifier() or "{" in field.spec or field.conversion not in (None, "r", "s", "a"):
            return "has a field that is not a parameter's name, with an optional format"
        if known is not None and field.name not in {*known, DISPATCHED_AT}:
            return f"names {field.name}, which is not a parameter of the job ({', '.join(sorted(known)) or 'none'})"
    return None if template else "is empty"


def bounded(key: str) -> str:
    """Printable, and no longer than MAX_KEY. Distinct keys stay distinct."""
    if len(key) <= MAX_KEY and key.isprintable():
        return key
    return "".join(filter(str.isprintable, key[: MAX_KEY - 65])) + "#" + digest(key)


class Values:
    """What one call offers to its templates and key functions."""

    def __init__(
        self, func: Job, args: Sequence[Any], kwargs: Mapping[str, Any], dispatched_at: float | None = None
    ) -> None:
        self._func, self._args, self._kwargs, self._dispatched_at = func, args, kwargs, dispatched_at

    def key(self, source: KeySource) -> str:
        """Raises KeyBuildError, whose message holds none of the arguments."""
        shown = repr(source) if isinstance(source, str) else getattr(source, "__name__", "the function")
        try:
            return bounded(self._fill(source) if isinstance(source, str) else self._ask(source))
        except KeyBuildError as error:
            raise KeyBuildError(f"Cannot build a key from {shown}: {error}.") from None
        except Exception as error:
            raise KeyBuildError(f"Cannot build a key from {shown}: it raised {type(error).__name__}.") from error

    def tag(self, template: str, masker: Masker) -> str:
        """Tags are stored, indexed and shown everywhere, so a secret is masked before it becomes part of one."""
        text, fields = _parse(template)
        values = self._pick([field.name for field in fields])
        for field in fields:
            value = _lookup(field.path, values)
            if any(map(masker.is_secret, re.findall(r"[\w-]+", field.path))) and not field.path.endswith(".id"):
                text += MASK + field.after
            else:
                text += masker.text(_text(masker.value(value) if isinstance(value, dict) else value, field))
                text += field.after
        return bounded(text)

    def as_passed(self, name: str) -> object:
        """An argument that the call itself gives, without checking the rest of the call. Otherwise None."""
        for parameter, value in zip(signature_of(self._func).parameters.values(), self._args, strict=False):
            if parameter.kind is parameter.VAR_POSITIONAL:
                break
            if parameter.name == name:
                return value
        return self._kwargs.get(name)

    def fingerprint(self) -> str:
        return digest(canonical(self._named()))

    def _named(self) -> dict[str, Any]:
        try:
            return named(self._func, self._args, self._kwargs)
        except TypeError as error:
            raise KeyBuildError(f"the arguments do not fit the job ({error})") from None

    def _pick(self, names: Sequence[str]) -> dict[str, Any]:
        values = {**receiver(self._func), **self._named()} if names else {}
        if self._dispatched_at is not None:
            values.setdefault(DISPATCHED_AT, datetime.fromtimestamp(self._dispatched_at, UTC))
        for name in names:
            if name not in values:
                raise KeyBuildError(_NO_DISPATCH_TIME if name == DISPATCHED_AT else f"the job has no argument {name}")
        return {name: values[name] for name in names}

    def _fill(self, template: str) -> str:
        text, fields = _parse(template)
        values = self._pick([field.name for field in fields])
        for field in fields:
            value = _lookup(field.path, values)
            part = _text(value, field)
            # A formatted time has a shape that the template chose, so its separators are the template's own.
            if not (field.spec and isinstance(value, date | time)):
                part = part.translate({ord(char): _escaped(char) for char in field.reserved})
            text += part + field.after
        return text

    def _ask(self, function: Callable[..., object]) -> str:
        """A function that names only the job's parameters gets those. Any other is called as the job is."""
        wanted = inspect.signature(function).parameters.values()
        offered = {*receiver(self._func), *self._named(), DISPATCHED_AT}
        names = [p.name for p in wanted if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name in offered]
        others = [p for p in wanted if p.name not in names and p.default is p.empty]
        if any(p.kind is not p.VAR_KEYWORD for p in others):
            key = function(*self._args, **self._kwargs)
        else:
            key = function(**{**(self._named() if others else {}), **self._pick(names)})
        if not isinstance(key, str | int | UUID) or isinstance(key, bool) or key == "":
            raise KeyBuildError(f"it must return text that is not empty, and returned a {type(key).__name__}")
        return str(key)


def _lookup(path: str, values: Mapping[str, Any]) -> Any:
    """A dot also reaches a dict's item: a worker sees as a dict what Celery's `pydantic=True` makes a model."""
    if "[" in path:
        return _FORMATTER.get_field(path, (), values)[0]
    value: Any = values
    for name in path.split("."):
        value = value[name] if isinstance(value, Mapping) and name in value else getattr(value, name)
    return value


def _escaped(char: str) -> str:
    return f"%{ord(char):02X}" if char.isascii() else quote(char)


def _text(value: object, field: _Field) -> str:
    if not has_text(value):
        raise KeyBuildError(f"{field.path} has no text of its own; name one of its attributes, as in {{order.id}}")
    if isinstance(value, Mapping | set | frozenset | list | tuple):
        return canonical(value)
    return format(_FORMATTER.convert_field(value, field.conversion), field.spec)

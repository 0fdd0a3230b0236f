"""Masking a job's arguments by the names of its parameters, and wherever else their values appear."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from inspect import Parameter, Signature
from itertools import islice
from typing import Any

from watchbill.core.masking.arguments import Job, signature_of
from watchbill.core.masking.reprs import literals, split_arguments
from watchbill.core.masking.text import MASK, MAX_DEPTH, MAX_TEXT, MAX_VALUES, TextMasker

_CALL = re.compile(r"(?P<open>[\w.<>]*[(\[])(?P<inside>.*?)(?P<close>,?[)\]])?", re.DOTALL)
_NOT_TEXT = re.compile(r"-?[\d.]+|None|True|False")
# Shown even where the parameter is not known: an email address, or a date with or without a time.
_NO_SECRET = re.compile(r"[\w.+-]{1,64}@(?:[a-z0-9-]{1,63}\.){1,5}[a-z]{2,24}|\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?")
_SHORTEST = 4  # a shorter value is looked for only as a whole word
_LONGEST = 200  # a longer one is found by its start


class Masker(TextMasker):
    """`signatures` gives a job's parameters by its name. Where it cannot, text passed by position is masked."""

    def __init__(self, names: Iterable[str] = (), signatures: Callable[[str], Signature | None] | None = None) -> None:
        super().__init__(names)
        self._signatures = signatures or (lambda job: None)

    def signature(self, job: str, func: Job | None = None) -> Signature | None:
        return _signature(func) if func else self._signatures(job)

    def payload(self, job: str, payload: Mapping[str, Any], signature: Signature | None = None) -> dict[str, Any]:
        """What `MessageFormat.payload` gives, fit to be shown."""
        signature, shown = signature or self._signatures(job), dict(payload)
        args, kwargs = payload.get("args"), payload.get("kwargs")
        if isinstance(args, list | tuple):
            names = parameter_names(signature, len(args), kwargs if isinstance(kwargs, dict) else None)
            shown["args"] = [self._argument(name, value) for name, value in zip(names, args[:MAX_VALUES], strict=False)]
        if isinstance(kwargs, dict):
            # A job that we do not know may carry others' arguments, as Celery's own chunks and chords do.
            shown["kwargs"] = {
                name: self._argument(name if signature or not isinstance(value, list | dict) else None, value)
                for name, value in islice(kwargs.items(), MAX_VALUES)
            }
        if isinstance(raw := payload.get("raw"), str):
            shown["raw"] = re.sub(r"[A-Za-z0-9+/]{16,}=*", MASK, raw[:MAX_TEXT])  # base64 hides nothing
        written = {name: text for name in ("args", "description") if isinstance(text := payload.get(name), str)}
        secrets = list(self._in_payload(job, payload)) if written else []
        masked = {name: self._call(text, signature, secrets) for name, text in written.items()}
        return {**self.value({**shown, **dict.fromkeys(masked)}), **masked}

    def description(self, text: str | None, func: Job | None) -> str:
        """A call that the framework wrote as text, in a process that has the job's function."""
        return self._call(text or "", _signature(func), [])

    def key(self, job: str, key: str, payload: Mapping[str, Any] | None = None) -> str:
        """An idempotency key or a lock's name. Without the arguments, only its prefix is known to be harmless."""
        signature = self._signatures(job)
        # Where the arguments are a caller's own text, as with Celery's argsrepr, the secrets are not in it.
        own_words = payload and any(isinstance(payload.get(name), str) for name in ("args", "kwargs"))
        if payload and not own_words and (isinstance(payload.get("args"), list | tuple) or self._written(payload)):
            return self.text(_without(key, self._in_payload(job, payload)))
        if signature and not any(map(self.is_secret, signature.parameters)):
            return self.text(key)
        prefix, colon, _ = key.partition(":")
        return f"{self.text(prefix)}:{MASK}" if colon else MASK

    def without_arguments(self, text: str, func: Job, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        """`text`, such as the call's error, without the values of its secret arguments."""
        names = parameter_names(_signature(func), len(args), None)
        named = [(name or "", value) for name, value in zip(names, args, strict=False)]
        return _without(text, self._secrets([*named, *kwargs.items()]))

    def without_payload(self, text: str, job: str, payload: Mapping[str, Any]) -> str:
        """The same, in a process that has only the job's message."""
        return _without(text, self._in_payload(job, payload))

    def _argument(self, name: str | None, value: Any, depth: int = 0) -> Any:
        if (name and self.is_secret(name)) or depth > MAX_DEPTH:
            return MASK
        match value:
            case {"task": str(job), "args": list()} if depth == 0:  # another job's call, to be sent later
                return {**value, "args": [self._argument(None, item, 1) for item in value["args"]], "task": job}
            case str() if name is None and not _NO_SECRET.fullmatch(value):
                return MASK
            case list() | tuple() if name is None:
                return [self._argument(None, item, depth + 1) for item in value[:MAX_VALUES]]
        return value

    def _call(self, text: str, signature: Signature | None, secrets: list[str]) -> str:
        if not (call := _CALL.fullmatch(text[:MAX_TEXT])):
            return self.text(_without(text[:MAX_TEXT], secrets))
        shown = []
        for keyword, name, value in self._parsed(call, signature):
            hidden = value is None or self._hides(name, value)
            shown.append((f"{keyword}=" if keyword else "") + (MASK if hidden else self.text(value or "")))
        return self.text(call["open"]) + ", ".join(shown) + (call["close"] or "")

    def _parsed(
        self, call: re.Match[str], signature: Signature | None
    ) -> Iterator[tuple[str | None, str | None, str | None]]:
        """Each argument's keyword, parameter and repr."""
        found = split_arguments(call["inside"])
        keywords = {keyword: None for keyword, _ in found if keyword}
        # A call with a function's name before it has its keywords too, unless it was cut short.
        whole = len(call["open"]) > 1 and all(value is not None for _, value in found)
        names = iter(parameter_names(signature, sum(not keyword for keyword, _ in found), keywords if whole else None))
        return ((keyword, keyword or next(names, None), value) for keyword, value in found)

    def _hides(self, name: str | None, written: str) -> bool:
        if name:
            return self.is_secret(name)
        return not (_NOT_TEXT.fullmatch(written) or _NO_SECRET.fullmatch(written[1:-1]) or written.startswith("{"))

    def _written(self, payload: Mapping[str, Any]) -> list[re.Match[str]]:
        texts = (payload.get(name) for name in ("args", "description"))
        return [call for text in texts if isinstance(text, str) and (call := _CALL.fullmatch(text[:MAX_TEXT]))]

    def _in_payload(self, job: str, payload: Mapping[str, Any]) -> Iterator[str]:
        signature, args, kwargs = self._signatures(job), payload.get("args"), payload.get("kwargs")
        if isinstance(args, list | tuple):
            names = parameter_names(signature, len(args), kwargs if isinstance(kwargs, dict) else None)
            yield from self._secrets(zip(names, args, strict=False))
        if isinstance(kwargs, dict):
            yield from self._secrets(kwargs.items())
        reprs = [kwargs[:MAX_TEXT]] if isinstance(kwargs, str) else []
        for call in self._written(payload):
            for _, name, value in self._parsed(call, signature):
                if value and self._hides(name, value):
                    yield value.removeprefix("b'").strip("'\"")
                    yield from (each for each in literals(value) if name or not each.isdigit())
                if value is None and "\\'" in call["inside"]:  # after Celery's unescaped backslash, any may be it
                    yield from literals(f"({call['inside']}")
            reprs.append(call["inside"])
        for text in reprs:
            secret = (key for key in re.finditer(r"'([\w-]{1,64})': ", text) if self.is_secret(key[1]))
            yield from islice((each for key in secret for each in literals(text, key.end())), 3 * MAX_VALUES)

    def _secrets(self, named: Iterable[tuple[Any, Any]]) -> Iterator[str]:
        """The values under secret names, at any depth. A name of None is one that is not known."""
        pending = [(name, value, False) for name, value in islice(named, MAX_VALUES)]
        for name, value, above in islice(pending, MAX_VALUES):  # it grows as it is read
            unknown = name is None and isinstance(value, str) and not _NO_SECRET.fullmatch(value)
            secret = above or unknown or self.is_secret(str(name)[:200])
            if isinstance(value, dict):
                pending += [(str(inner), item, secret) for inner, item in islice(value.items(), MAX_VALUES)]
            elif isinstance(value, list | tuple):
                pending += [(name, item, secret) for item in value[:MAX_VALUES]]
            elif secret and isinstance(value, str | bytes | int) and not isinstance(value, bool):
                yield value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _signature(func: Job | None) -> Signature | None:
    with contextlib.suppress(TypeError, ValueError):
        return signature_of(func) if func else None
    return None


def parameter_names(signature: Signature | None, count: int, kwargs: Mapping[str, Any] | None) -> list[str | None]:
    """The parameter of each positional argument. A call that does not fit, as behind a decorator, has none."""
    names: list[str | None] = []
    if signature is not None:
        with contextlib.suppress(TypeError):
            bind = signature.bind_partial if kwargs is None else signature.bind
            for name, value in bind(*range(count), **(kwargs or {})).arguments.items():
                if signature.parameters[name].kind is Parameter.VAR_POSITIONAL:
                    names += [None if name == "args" else name] * len(value)
                else:
                    names.append(name)
    return names[:count] or [None] * min(count, MAX_VALUES)


def _without(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(set(filter(None, secrets)), key=len, reverse=True):
        start = secret.removesuffix("...")[:_LONGEST]
        # A key has its separators percent-encoded, and a repr its quotes and backslashes escaped.
        pattern = "".join(
            char if char.isalnum() else rf"(?:\\?{re.escape(char)}|(?:%[0-9A-F]{{2}})+)" for char in start
        )
        if len(start) < _SHORTEST:
            pattern = rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"
        if start and start != MASK:
            text = re.sub(pattern + (r"\S*" if start != secret else ""), MASK, text)
    return text

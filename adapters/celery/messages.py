"""Reading kombu's envelope and Celery's headers, without either library.

This is a shortcut, for what it fully recognises. A worker has Celery decode each message, and goes by that.
"""

import base64
import contextlib
import hashlib
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from uuid import UUID

from watchbill.adapters.celery.event_settings import EventSettings
from watchbill.adapters.celery.groups import with_group
from watchbill.core.job import UNKNOWN_JOB, JobInfo, call_of, clean_name

# Headers that `watchbill.install` adds, as Unix times. Retries copy headers, so the second one survives them.
ENQUEUED_AT = "watchbill_enqueued_at"
DISPATCHED_AT = "watchbill_dispatched_at"
POLLING = "watchbill_polling"  # true on a retry that follows no exception
RETRIED_BY_HAND = "watchbill_revived"  # true on a failed job that a person has retried

_LONGEST_RAW = 2**16

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)
_BODY_FIRST = re.compile(rb'\{\s*"body":\s*"')
_PUNCTUATION = re.compile(r"""[][(){}'",:\\\s]""")
# Celery cuts its own argsrepr at 1,024 characters and 3 levels.
_REPR_LENGTH, _REPR_LEVELS = 1000, 3
# How it writes the objects that kombu's JSON can carry.
_OBJECT_REPR = re.compile(r"\b(?:Decimal|UUID|datetime\.\w+)\([^)]{0,200}\)|(?<=[ (\[])b'[^']*'")
_OBJECT, _LONGEST_OBJECT = "<object>", 120


class _ObjectText(str):
    """The value of such an object."""

    __slots__ = ()


def enqueued_at(headers: Mapping[str, Any]) -> float | None:
    value = headers.get(ENQUEUED_AT)
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def call_in(headers: Mapping[str, Any]) -> int | None:
    return call_of(headers.get("argsrepr"), headers.get("kwargsrepr"))


def retries_in(fields: Mapping[str, Any]) -> int:
    try:
        return int(fields.get("retries") or 0)
    except _MALFORMED:
        return 0


def headers_of(item: bytes) -> Any:
    """Raises ValueError or KeyError for what is not a message."""
    return _without_body(item)["headers"]


def describe(item: bytes) -> JobInfo:
    """Of protocol 2, the message's start and its end, joined, are enough."""
    try:
        envelope = _without_body(item)
        headers = envelope.get("headers") or {}
        fields = headers if "task" in headers and "id" in headers else {**_protocol_1(item, envelope), **headers}
        info = JobInfo(
            id=clean_name(fields["id"] if "id" in fields else envelope["properties"]["correlation_id"]),
            name=clean_name(fields.get("task", UNKNOWN_JOB)),
            enqueued_at=enqueued_at(headers),
            retries=retries_in(fields),
            call=call_in(headers),
        )
    except _MALFORMED:
        return JobInfo(f"unreadable-{hashlib.sha256(item).hexdigest()[:16]}", UNKNOWN_JOB)
    info = with_group(info, fields)
    return info._replace(due=due_time(fields["eta"])) if fields.get("eta") else info


def due_time(eta: Any) -> float | None:
    if eta:
        with contextlib.suppress(*_MALFORMED):
            moment = datetime.fromisoformat(eta)
            # Whatever `timezone` and `enable_utc` say, Celery takes a time without a zone for UTC.
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None


def as_shown(args: Any, kwargs: Any, argsrepr: object, kwargsrepr: object) -> dict[str, Any]:
    return {"args": _shown(args, argsrepr), "kwargs": _shown(kwargs, kwargsrepr)}


@dataclass(frozen=True)
class CeleryMessages:
    """Celery keeps nothing beside a list's element."""

    events: EventSettings = field(default_factory=EventSettings)

    def describe(self, item: bytes, data: dict[bytes, bytes]) -> JobInfo:
        return describe(item)

    def payload(self, item: bytes, data: dict[bytes, bytes]) -> dict[str, Any]:
        """Of a message whose body is empty, or has "..." in place of its middle, it shows what the headers say."""
        try:
            envelope = _without_body(item)
            headers = envelope.get("headers") or {}
            body = _json_body(item, envelope, _object_as_text)
            if body is None:
                shown = {name: headers.get(f"{name}repr") for name in ("args", "kwargs")}
                cut = {"truncated": True} if _is_json(envelope) else {}
                return {**shown, "encoding": envelope["content-type"], **cut}
            if isinstance(body, dict):
                headers, body = {**body, **headers}, (body.get("args", []), body.get("kwargs", {}))
            return as_shown(body[0], body[1], headers.get("argsrepr"), headers.get("kwargsrepr"))
        except _MALFORMED:
            return {"raw": item[:_LONGEST_RAW].decode(errors="backslashreplace")}

    def reset_attempts(self, item: bytes) -> bytes:
        try:
            envelope = json.loads(item)
            headers = envelope["headers"] = {
                **(envelope.get("headers") or {}),
                ENQUEUED_AT: time.time(),
                RETRIED_BY_HAND: True,
            }
            (envelope.get("properties") or {}).pop("expiration", None)
            reset = {"retries": 0, "eta": None, "expires": None}
            if "task" not in headers and (fields := _protocol_1(item, envelope)):
                body = json.dumps(fields | reset)
                envelope["body"] = base64.b64encode(body.encode()).decode() if _is_base64(envelope) else body
            else:
                headers.update(reset)  # for Celery these also beat a body of protocol 1, which we may be unable to read
        except _MALFORMED:
            return item
        return json.dumps(envelope).encode()


def _without_body(item: bytes) -> Any:
    """kombu writes the body first, and base64 has no quotes, so a large one is skipped without being parsed."""
    if (start := _BODY_FIRST.match(item)) and (end := item.find(b'"', start.end())) > 0 and item[end - 1] != ord("\\"):
        item = item[: start.end()] + item[end:]
    return json.loads(item)


def _is_base64(envelope: dict[str, Any]) -> bool:
    return bool(envelope["properties"].get("body_encoding") == "base64")


def _is_json(envelope: dict[str, Any]) -> bool:
    compressed = (envelope.get("headers") or {}).get("compression")
    return envelope.get("content-type") == "application/json" and not compressed


def _object_as_text(value: dict[str, Any]) -> Any:
    if "__type__" in value:
        match value:
            case {"__type__": "uuid", "__value__": {"hex": str(text)}} if re.fullmatch("[0-9a-f]{32}", text):
                return _ObjectText(UUID(text))
            case {"__value__": str(text)} if len(value) == 2:
                return _ObjectText(text)
    return value


def _json_body(item: bytes, envelope: dict[str, Any], hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """None unless it is whole and plain JSON: decoding any other could run code."""
    if _is_json(envelope):
        with contextlib.suppress(*_MALFORMED):
            body = json.loads(item)["body"]
            text = base64.b64decode(body, validate=True) if _is_base64(envelope) else body.encode()
            return json.loads(text, object_hook=hook if b'"__type__"' in text else None)
    return None


def _protocol_1(item: bytes, envelope: dict[str, Any]) -> dict[str, Any]:
    body = _json_body(item, envelope)
    return body if isinstance(body, dict) else {}


def _shown(values: Any, text: object) -> Any:
    """The values if `text` is only Celery's rendering of them. Otherwise the caller wrote it, to be shown instead."""
    if not isinstance(text, str) or (not values and text in ("()", "[]", "{}")):
        return values
    long = len(text) >= _REPR_LENGTH
    if _renders(text, values, long):
        return values
    plain, objects = _OBJECT_REPR.subn(_OBJECT, text)
    return values if objects and _renders(plain, values, long) else text


def _renders(text: str, values: Any, long: bool) -> bool:
    written, whole = _PUNCTUATION.sub("", text), ""
    for word in islice(_words(values, _REPR_LEVELS), _REPR_LENGTH):  # it is cut, however large the values are
        if len(whole := whole + _PUNCTUATION.sub("", word[: 2 * _REPR_LENGTH])) > len(written):
            break
    if written == whole or not (long and "..." in written):
        return written == whole
    same = len(os.path.commonprefix([written, whole]))  # noqa: RUF071 - these are not paths
    cut_in_object = whole.startswith(_OBJECT, same) and len(written) - same < _LONGEST_OBJECT
    return "..." in written[same:] if cut_in_object else written.endswith("...") and same >= len(written.rstrip("."))


def _words(value: Any, levels: int) -> Iterator[str]:
    if not isinstance(value, list | tuple | dict):
        # An object's own code is not run, and Python refuses to write a number of thousands of digits.
        plain = isinstance(value, str | float | None) or (isinstance(value, int) and value.bit_length() < 4096)
        yield str(value) if plain and type(value) is not _ObjectText else _OBJECT
    elif not levels:
        yield "..."
    else:
        for part in value if not isinstance(value, dict) else (part for pair in value.items() for part in pair):
            yield from _words(part, levels - 1)

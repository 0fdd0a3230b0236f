"""Reading kombu's envelope and Celery's headers, without either library."""

import base64
import hashlib
import json
import math
import time
from datetime import UTC, datetime
from typing import Any

from watchbill.core.job import UNKNOWN_JOB, JobInfo, clean_name

# Headers that `watchbill.install` adds, as Unix times. Retries copy headers, so the second one survives them.
ENQUEUED_AT = "watchbill_enqueued_at"
DISPATCHED_AT = "watchbill_dispatched_at"
POLLING = "watchbill_polling"  # true on a retry that follows no exception
REVIVED = "watchbill_revived"  # true on a failed job that a person has retried

_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError)


def body_of(envelope: dict[str, Any]) -> Any:
    """The decoded body if it is plain JSON. Any other is None: decoding it could run code."""
    if envelope["content-type"] != "application/json" or envelope["headers"].get("compression"):
        return None
    return json.loads(base64.b64decode(envelope["body"]))


def _time(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def _eta(text: str | None, zone: Any) -> float | None:
    if not text:
        return None
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def describe_envelope(envelope: dict[str, Any], zone: Any = UTC) -> JobInfo:
    """Raises on an envelope that is not Celery's."""
    headers = envelope["headers"]
    # Protocol 1 has these fields in the body.
    fields = headers if "task" in headers else body_of(envelope) or {"id": envelope["properties"]["correlation_id"]}
    return JobInfo(
        id=clean_name(fields["id"]),
        name=clean_name(fields.get("task", UNKNOWN_JOB)),
        enqueued_at=_time(headers.get(ENQUEUED_AT)),
        due=_eta(fields.get("eta"), zone),
        retries=int(fields.get("retries") or 0),
    )


def describe(item: bytes, zone: Any = UTC) -> JobInfo:
    try:
        return describe_envelope(json.loads(item), zone)
    except _MALFORMED:
        return JobInfo(f"unreadable-{hashlib.sha256(item).hexdigest()[:16]}", UNKNOWN_JOB)


def payload(item: bytes) -> dict[str, Any]:
    try:
        envelope = json.loads(item)
        body = body_of(envelope)
        if body is None:
            shown = {name: envelope["headers"].get(f"{name}repr") for name in ("args", "kwargs")}
            return {**shown, "encoding": envelope["content-type"]}
        args, kwargs = (body["args"], body["kwargs"]) if isinstance(body, dict) else body[:2]
    except _MALFORMED:
        return {"raw": item.decode(errors="backslashreplace")}
    return {"args": args, "kwargs": kwargs}


def afresh(item: bytes) -> bytes:
    try:
        envelope = json.loads(item)
        headers = envelope["headers"]
        headers.update({ENQUEUED_AT: time.time(), REVIVED: True})
    except _MALFORMED:
        return item
    if "task" in headers:
        headers.update(retries=0, eta=None, expires=None)
    return json.dumps(envelope).encode()

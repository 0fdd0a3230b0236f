"""The result that an idempotency key keeps for duplicates. Its first byte says how the rest is encoded."""

import contextlib
import json
from typing import Any

from watchbill.adapters.protocol.call_context import Serializer
from watchbill.core.execution.attempt import Codec

_JSON, _FRAMEWORK = b"j", b"f"


def dumps(value: object, serializer: Serializer | None = None) -> bytes | None:
    """Plain JSON where that loses nothing, since any process can read it. None if the value cannot be kept."""
    plain = None
    # Whatever a user's object does when it is encoded or compared, the job has succeeded.
    with contextlib.suppress(Exception):
        text = json.dumps(value)
        plain = _JSON + text.encode()
        if repr(json.loads(text)) == repr(value):
            return plain
    if serializer:
        with contextlib.suppress(Exception):
            return _FRAMEWORK + serializer.dumps(value)
    return plain


def loads(data: bytes | None, serializer: Serializer | None = None) -> Any:
    """None if no result was kept, or this process has no serializer for it."""
    if data and data.startswith(_JSON):
        return json.loads(data[1:])
    return serializer.loads(data[1:]) if data and serializer else None


def codec(serializer: Any) -> Codec:
    return Codec(lambda value: dumps(value, serializer), lambda data: loads(data, serializer))

"""Taking secrets out of text that someone else wrote, such as an exception's message."""

import os
import re
from collections.abc import Iterable

from watchbill.core.masking.text import SHAPES

MASK = "***"
_MAX_LENGTH = 2000
_IN_SETTINGS = re.compile(
    r"(?<=://)\S+(?=@)"  # a URL's user and password
    r"|(?<=password=)[^\s&]+"
    r"|(?<=hooks\.slack\.com/)\S+"
    r"|\bxox[a-z]-[\w-]+",
    re.IGNORECASE,
)
_SECRET_VARIABLE = re.compile(r"PASS|SECRET|TOKEN|WEBHOOK|CREDENTIAL|_KEY$|_DSN$")
_SHORTEST_SECRET = 4  # masking shorter values, such as "1", would garble the message and hide nothing


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """`text`, cut to a readable length, without `secrets`, URL credentials or the environment's secrets."""
    known = [*secrets, *(value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name.upper()))]
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    if len(text) > _MAX_LENGTH:
        # Whole words only: half of a URL would no longer look like one.
        text = text[:_MAX_LENGTH].rpartition(" ")[0] + " ..."
    return SHAPES.sub(MASK, _IN_SETTINGS.sub(MASK, text))

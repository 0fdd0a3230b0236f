"""Splitting a call that a framework wrote as text, such as `('ann', 'pw')`, into its arguments."""

import re
from collections.abc import Iterator

# RQ cuts each argument's repr at this length and adds "...", leaving its quotes and brackets open.
_CUT_AT = 75
_KEYWORD = re.compile(r"([^\W\d][\w-]*)=(?!=)")
_TOKEN = re.compile(r"""(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|[-=]>|[(\[{<>}\])'"]|, ?""", re.DOTALL)
_LITERAL = re.compile(
    r"""(?:'((?:[^'\\]|\\.)*+)'?|"((?:[^"\\]|\\.)*+)"?|\b(\d++))(?P<key>:)?|(?P<mark>[(\[{}\]),])""", re.DOTALL
)


def split_arguments(text: str) -> list[tuple[str | None, str | None]]:
    """Each argument's keyword and repr. Where the rest cannot be told apart, the last repr is None."""
    found: list[tuple[str | None, str | None]] = []
    at = 0
    while at < len(text):
        keyword = _KEYWORD.match(text, at)
        at = keyword.end() if keyword else at
        end, cut = _end(text, at), at + _CUT_AT
        if (end is None or end > cut) and text[cut : cut + 5] in ("...", "..., "):
            end = cut + 3
        found.append((keyword[1] if keyword else None, None if end is None else text[at:end]))
        if end is None:
            break
        at = end + (2 if text.startswith(", ", end) else 1)
    return found


def literals(text: str, start: int = 0) -> Iterator[str]:
    """The texts and numbers in the repr that begins at `start`, at any depth, even if it is cut short."""
    depth = 0
    for token in _LITERAL.finditer(text, start):
        if mark := token["mark"]:
            depth += (mark in "([{") - (mark in ")]}")
            if depth <= 0:
                return
        elif not token["key"] and (found := token[1] or token[2] or token[3]):
            # Python escapes backslashes and quotes. Celery escapes only quotes, so one of them may be the end.
            yield from (re.sub(r"\\([\\'])", r"\1", found), found.replace("\\'", "'"), re.split(r"'[,\])}]", found)[0])


def _end(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        mark = token[0][0]
        if token["text"] or mark in "-=":
            continue
        if mark == "," and depth == 0:
            return token.start()
        depth += (mark in "([{<") - (mark in ")]}>")
        if depth < 0 or mark in "'\"":
            return None
    return None if depth else len(text)

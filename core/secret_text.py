"""Keeping what looks like a secret off the pages. It is a guess; `hide_arguments` is the guarantee."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

MASK = "••••••"
MAX_TEXT = 20_000
MAX_VALUES = 500
MAX_DEPTH = 12

_PARTS = "passw|passphrase|secret|token|credential|authoriz|authoris|cookie|session|signature|apikey|private|cardnum"
_WORDS = re.compile("auth|card|cc|cvc|cvv|dsn|iban|jwt|keys?|otp|pan|pass|pin|pwd|ssn")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A name before its value, as in a repr, JSON, a header or a query string.
_NAME = re.compile(r"""(?<![\w-])([\w-]{1,64})\\?["']?[ ]?[=:][ ]{0,2}""")
# A traceback's line for an exception looks like one: "shop.CardDeclined: Not enough funds".
_RAISED = re.compile(r"^[\w.]+\.[A-Z]\w*[a-z]: ", re.MULTILINE)
# The closing mark is optional, because the frameworks cut long values short.
_VALUE = re.compile(
    r"""
      b?"(?:[^"\\]|\\.)*"? | b?'(?:[^'\\]|\\.)*'?
    | \{[^}]*\}? | \[[^\]]*\]? | \([^)]*\)?
    | (?:Bearer\ |Basic\ )?[^\s,;&)}\]'"]+
    """,
    re.VERBOSE,
)
_SHAPES = re.compile(
    r"""
      -----BEGIN[ A-Z]{0,30}PRIVATE\ KEY-----[^-]*
    | (?<=://)[^/\s:@]{0,100}:[^/\s]{1,200}(?=@)
    | (?<=hooks\.slack\.com/)[\w/]+
    | (?<=Bearer\ )[\w.~+/=-]{8,} | (?<=Basic\ )[A-Za-z0-9+/]{12,}=*
    | \beyJ[\w-]{8,}[\w.=-]*
    | \b(?:[sr]k_(?:live|test)_|sk-|whsec_|xox[a-z]-|gh[pousr]_|github_pat_|glpat-|AKIA|AIza)[\w-]{8,}
    """,
    re.VERBOSE,
)
_RANDOM = re.compile(r"[A-Za-z0-9+_=-]{32,}")
_CARD = re.compile(r"(?<![\w.-])[2-6](?:[ -]?[0-9]){12,18}(?![\w-])")


class Masker:
    def __init__(self, names: Iterable[str] = ()) -> None:
        self._parts = re.compile("|".join([_PARTS, *map(re.escape, names)]), re.IGNORECASE)

    def text(self, text: str) -> str:
        """Mask secrets inside prose: an error, a traceback, or a repr of arguments."""
        shown = _SHAPES.sub(MASK, text[:MAX_TEXT])
        shown = _RANDOM.sub(lambda found: MASK if _looks_random(found[0]) else found[0], self._named_values(shown))
        shown = _CARD.sub(lambda found: MASK if _is_card(found[0]) else found[0], shown)
        return shown + ("…" if len(text) > MAX_TEXT else "")

    def value(self, value: Any) -> Any:
        """A copy of a JSON value with its secrets masked, cut down to a size that a page can show."""
        room, letters = MAX_VALUES, MAX_TEXT

        def copy(value: Any, depth: int) -> Any:
            nonlocal room, letters
            room -= 1
            if room < 0 or letters < 0 or depth > MAX_DEPTH:
                return "…"
            if isinstance(value, dict):
                items = islice(value.items(), room + 1)
                return {
                    self.text(name[:200]): MASK if self._is_secret(name) else copy(item, depth + 1)
                    for name, item in items
                }
            if isinstance(value, list | tuple):
                return [copy(item, depth + 1) for item in value[: room + 1]]
            if isinstance(value, str):
                letters -= len(value)
                return self.text(value)
            return MASK if isinstance(value, int) and _CARD.fullmatch(str(value)) and _is_card(str(value)) else value

        return copy(value, 0)

    def _is_secret(self, name: str) -> bool:
        # An exception's name is followed by a colon too: "KeyError: 'user'".
        words = [word.lower() for word in _WORD.findall(name)]
        if words[-1:] in (["error"], ["exception"]):
            return False
        return bool(self._parts.search(name)) or any(map(_WORDS.fullmatch, words))

    def _named_values(self, text: str) -> str:
        pieces, done = [], 0
        raised = {line.end() for line in _RAISED.finditer(text)}
        for name in _NAME.finditer(text):
            if name.end() in raised:
                continue
            if name.start() >= done and self._is_secret(name[1]) and (value := _VALUE.match(text, name.end())):
                pieces += [text[done : value.start()], MASK]
                done = value.end()
        return "".join([*pieces, text[done:]])


def _looks_random(text: str) -> bool:
    """Both cases and digits. Ids and hashes have one case, and long names have few digits."""
    return all(sum(map(kind, text)) >= 3 for kind in (str.isupper, str.islower, str.isdigit))


def _is_card(text: str) -> bool:
    """The Luhn check."""
    digits = [int(char) for char in reversed(text) if char.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0

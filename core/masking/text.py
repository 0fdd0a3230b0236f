"""Finding secrets by their names and by their shapes, in prose and in JSON values."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

MASK = "••••••"
MAX_TEXT = 20_000
MAX_VALUES = 500
MAX_DEPTH = 12

_PARTS = "passw|passphrase|passcode|secret|token|credential|authoriz|authoris|cookie|session|signature|apikey|private"
_WORDS = re.compile(r"auth|bearer|card|cardnum\w*|cc|creds|cv[cv]|dsn|iban|jwt|keys?|t?otp|pan|pass|pin|ps?wd?|sig|ssn")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Names that have a secret's word in them, and are none. An exception's name is followed by a colon too.
_HARMLESS = re.compile(
    r"(.* )?(error|exception|count|length|type|ttl)"
    r"|(cache|foreign|idempotency|lock|object|partition|primary|routing|sort) keys?"
    r"|(card|token|key) ids?|(max|min|num) tokens"
)
# Whoever has one of these codes or links can use it.
_CODE = re.compile(
    r"\b(access|activation|auth|confirmation|login|mfa|one time|recovery|reset|security|sms|verification) (code|hash)$"
    r"|\b(activation|confirm(ation)?|invit(e|ation)|magic|recovery|reset|(pre)?signed|verif(y|ication)) (link|url)$"
    r"|\b(login|sign ?in) link$"
)
# Such a link under any name, or in a mail's text. Its secret is what follows the word.
_LINK = re.compile(
    r"""(https?://[^\s'"<>]{1,200}?(?<![a-z])(?:activat|confirm|invit|magic|recover|reset|verif)[a-z_-]{0,30}[/?#])"""
    r"""[^\s'"<>]{16,}""",
    re.IGNORECASE,
)
# Words that also end a sentence before a colon, as in "Missing key: order_id".
_EVERYDAY = re.compile(r"keys?|card|cc|session|signature|pass|auth|private|token", re.IGNORECASE)
_PLAIN = re.compile(r"""['"\[{(]*[A-Za-z_][A-Za-z_.:-]{0,40}(?:['", ].*)?|\d{1,3}""")
_ABOUT_A_NAME = re.compile(r"(missing|unknown|unexpected|duplicate|such|required|unrecogni[sz]ed|cache) $", re.I)
_OF_A_SECRET = re.compile(r"(api|secret|access|private|licen[cs]e|signing|encryption|auth|reset|session) $", re.I)
# A name before its value, as in a repr, JSON, a header, a query string, a pair, XML or a command line.
_NAME = re.compile(
    r"""(?<![\w-])(?<!</)(?P<name>[\w-]{1,64})
    (?: (?P<quote>\\?["'])?[\])]?[ ]?(?P<sign>=>?|:)[ ]{0,2} | (?P<pair>["'],[ ]?)(?=b?["']) | (?P<space>[ ])
      | (?P<element>>)(?=[^<>]{1,2000}</) )""",
    re.VERBOSE,
)
_HEADER = re.compile(r"(?i:(proxy-|http_)?authori[sz]ation|(set-)?cookie)|X(-\w+)+")
# A traceback's line for an exception looks like a name and a value: "shop.CardDeclined: Not enough funds".
_RAISED = re.compile(r"^[\w.]+\.[A-Z]\w*[a-z]: ", re.MULTILINE)
# The closing mark is optional, because the frameworks cut long values short.
_VALUE = re.compile(
    r"""
      b?"(?:[^"\\]|\\.)*"? | b?'(?:[^'\\]|\\.)*'? | \\".*?(?:\\"|$)
    | \{[^}]*\}? | \[[^\]]*\]? | \([^)]*\)?
    | (?i:(?:Bearer|Basic|Token)\ )?[^\s,;&)}\]'"]+
    """,
    re.VERBOSE,
)
_ELEMENT_TEXT = re.compile(r"[^<]+")
# A header's value is a scheme and a credential, or a list of name=value.
_HEADER_VALUE = re.compile(r"""(?:[\w-]+[ ])?(?:[\w-]+=(?:"[^"]*"|[^\s,;'"]*)(?:[,;][ ]?)?)++|[\w-]+[ ][^\s,;'"]+""")
SHAPES = re.compile(
    r"""
      -----BEGIN[ A-Z]{0,30}PRIVATE\ KEY-----[^-]*
    | (?<=://)[^/\s:@]{0,100}:[^/\s]{1,200}(?=@)
    | (?<=://)[\w-]{20,200}(?=@)
    | (?<=hooks\.slack\.com/)[\w/]+
    | (?<=Bearer\ )[\w.~+/=-]{8,} | (?<=Basic\ )[A-Za-z0-9+/]{12,}=*
    | (?<=Token\ )(?=[A-Za-z]*\d)[A-Za-z0-9]{16,}
    | (?<=_secret_)(?=[a-z]*[A-Z])[A-Za-z0-9]{20,}
    | \beyJ[\w-]{8,}[\w.=-]*
    | \b(?:[sr]k_(?:live|test)_|sk-|whsec_|xox[a-z]-|gh[pousr]_|github_pat_|glpat-|AKIA|AIza)[\w-]{8,}
    """,
    re.VERBOSE,
)
_SHORTEST_SHAPE = 11
_RANDOM = re.compile(r"[A-Za-z0-9+_=-]{32,}")
_CARD = re.compile(r"(?<![\w.-])[2-6](?:[ -]?[0-9]){12,18}(?![\w-])")


class TextMasker:
    def __init__(self, names: Iterable[str] = ()) -> None:
        self._parts = re.compile(_PARTS, re.IGNORECASE)
        self._named = [name.casefold() for name in names]
        self.is_secret = lru_cache(maxsize=4096)(self._is_secret)

    def _is_secret(self, name: str) -> bool:
        """Whether a parameter, a field or a header of this name holds a secret."""
        if any(part in name.casefold() for part in self._named):
            return True
        words = [word.lower() for word in _WORD.findall(name)]
        if _HARMLESS.fullmatch(spaced := " ".join(words)):
            return False
        return bool(self._parts.search(name) or _CODE.search(spaced)) or any(map(_WORDS.fullmatch, words))

    def text(self, text: str) -> str:
        """Mask secrets inside prose: an error, a traceback, or a repr of arguments."""
        if len(text) < _SHORTEST_SHAPE and text.isidentifier():  # as most are; every job passes through here
            return text
        shown = SHAPES.sub(MASK, text[:MAX_TEXT])
        shown = _LINK.sub(rf"\1{MASK}", shown) if "://" in shown else shown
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
                items = ((str(name)[:200], item) for name, item in islice(value.items(), room + 1))
                return {
                    self.text(name): MASK if self.is_secret(name) else copy(item, depth + 1) for name, item in items
                }
            if isinstance(value, list | tuple):
                if len(value) == 2 and isinstance(value[0], str) and self._is_secret_header(value[0]):
                    return [value[0], MASK]
                return [copy(item, depth + 1) for item in value[: room + 1]]
            if isinstance(value, str):
                letters -= len(value)
                return self.text(value)
            return MASK if isinstance(value, int) and _CARD.fullmatch(str(value)) and _is_card(str(value)) else value

        return copy(value, 0)

    def _is_secret_header(self, name: str) -> bool:
        return len(name) <= 64 and bool(_HEADER.fullmatch(name.upper())) and self.is_secret(name)

    def _named_values(self, text: str) -> str:
        pieces, done = [], 0
        raised = {line.end() for line in _RAISED.finditer(text)}
        for name in _NAME.finditer(text):
            if name.start() >= done and name.end() not in raised and (value := self._secret_after(name)):
                pieces += [text[done : value.start()], MASK]
                done = value.end()
        return "".join([*pieces, text[done:]])

    def _secret_after(self, found: re.Match[str]) -> re.Match[str] | None:
        text, name, start = found.string, found["name"], found.end()
        if found["space"] and not (name.startswith("--") or text[start : start + 1] in ("'", '"')):
            return None
        if not (self._is_secret_header(name) if found["pair"] else self.is_secret(name)):
            return None
        if found["element"]:
            return _ELEMENT_TEXT.match(text, start)
        value = (self._is_secret_header(name) and _HEADER_VALUE.match(text, start)) or _VALUE.match(text, start)
        if value and found["sign"] != "=" and not found["quote"] and _EVERYDAY.fullmatch(name):
            before = text[max(0, found.start() - 20) : found.start()]
            if _ABOUT_A_NAME.search(before) and len(value[0]) <= 64 and not re.search(r"\d\w*\d[A-Za-z]", value[0]):
                return None
            if name.lower() != "token" and not _OF_A_SECRET.search(before) and _PLAIN.fullmatch(value[0]):
                return None
        return value


def _looks_random(text: str) -> bool:
    """Both cases and digits. Ids and hashes have one case, and long names have few digits."""
    return all(sum(map(kind, text)) >= 3 for kind in (str.isupper, str.islower, str.isdigit))


def _is_card(text: str) -> bool:
    """The Luhn check."""
    digits = [int(char) for char in reversed(text) if char.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0

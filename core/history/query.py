"""What a search asks for, and whether a job's shown text has it."""

import json
import re
from typing import Protocol

from watchbill.core.errors import WatchbillError

MAX_LENGTH = 256
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_SHORTEST_ID_PART = 8  # among 100,000 random ids, anything shorter is likely to be in some by chance


class Searchable(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def job(self) -> str: ...
    @property
    def tags(self) -> list[str]: ...
    @property
    def arguments(self) -> str: ...
    @property
    def error(self) -> str: ...
    @property
    def group(self) -> str: ...


class Query:
    """Case and outer spaces do not matter. Unless `loose`, a number is not found inside a longer one."""

    def __init__(self, text: str, *, loose: bool = False) -> None:
        self.text, self.loose = re.sub(r"^#(?=\d)", "", text.strip()), loose
        if not 0 < len(self.text) <= MAX_LENGTH:
            raise WatchbillError(f"Search for 1 to {MAX_LENGTH} characters of an id, job name, tag or argument.")
        self._folded = folded = self.text.casefold()
        # What a stored job must contain, however it is encoded. A parameter's name is not in its message.
        self.words = re.findall(r"\w++(?!=)", folded)
        self._spellings = {folded, json.dumps(folded, ensure_ascii=False)[1:-1]}
        before, after = (
            edge if char.isdigit() and not loose else ""
            for edge, char in ((r"(?<!\d)", folded[0]), (r"(?!\d)", folded[-1]))
        )
        self._pattern = re.compile(f"{before}(?:{'|'.join(map(re.escape, self._spellings))}){after}")
        self.nearly_matched = False  # a loose search would find more

    def matches(self, job: Searchable) -> bool:
        id = job.id.casefold()
        if self._folded in (id, job.group.casefold()):
            return True
        text = "\n".join([id, job.job, *job.tags, job.arguments, job.error]).casefold()
        if len(self._folded) < _SHORTEST_ID_PART:
            text = _RANDOM_ID.sub("\n", text)
        if self._pattern.search(text):
            return True
        self.nearly_matched |= any(spelling in text for spelling in self._spellings)
        return False

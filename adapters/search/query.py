"""What a search asks for, and whether a job's shown text has it."""

import json
import re

from watchbill.adapters.search.shown import ShownJob
from watchbill.core.errors import WatchbillError
from watchbill.core.history import Entry

MAX_LENGTH = 256
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_SHORTEST_ID_PART = 8  # among 100,000 random ids, anything shorter is likely to be in some by chance


class Query:
    """A job must have every term, in any case and order. Unless `loose`, a number is not found inside a longer one."""

    def __init__(self, text: str, *, loose: bool = False) -> None:
        self.text, self.loose = text.strip(), loose
        if not 0 < len(self.text) <= MAX_LENGTH:
            raise WatchbillError(f"Search for 1 to {MAX_LENGTH} characters of an id, job name, tag or argument.")
        self._folded = self.text.casefold()
        self.terms = [re.sub(r"^#(?=\d)", "", term) for term in self._folded.split()]
        # What a stored job must contain, however it is encoded. A parameter's name is not in its message.
        words = re.findall(r"\w++(?!=)", self._folded)
        self.words = [word for word in words if len(self.terms) == 1 or not word.isidentifier()]
        self._near = [_pattern(term, loose=True) for term in self.terms]
        self._wanted = [_pattern(term, loose=loose) for term in self.terms]
        self.nearly_matched = False  # a loose search would find more

    def matches(self, job: ShownJob | Entry) -> bool:
        id = job.id.casefold()
        if self._folded in (id, job.group.casefold()):
            return True
        whole = "\n".join([id, job.job, *job.tags, job.arguments, job.error]).casefold()
        texts = [whole if len(term) >= _SHORTEST_ID_PART else _RANDOM_ID.sub("\n", whole) for term in self.terms]
        if all(map(re.Pattern.search, self._wanted, texts)):
            return True
        self.nearly_matched |= all(map(re.Pattern.search, self._near, texts))
        return False


def _pattern(term: str, *, loose: bool) -> re.Pattern[str]:
    spellings = {term, json.dumps(term, ensure_ascii=False)[1:-1]}
    before = r"(?<!\d)" if term[0].isdigit() and not loose else ""
    after = r"(?!\d)" if term[-1].isdigit() and not loose else ""
    either = "|".join(map(re.escape, spellings)).replace("=", "=[\"']?")  # a parameter's value may be text
    return re.compile(f"{before}(?:{either}){after}")

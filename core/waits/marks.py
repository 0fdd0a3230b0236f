"""When the elements of a list arrived, whatever their producers say.

Every element has a position that it keeps while the list moves. A mark says that the positions before its
`end` were in the list at `seen`. So the age of any element has a lower bound that is tight to one sample.
"""

from bisect import bisect_right
from typing import NamedTuple

from pydantic import BaseModel, Field

MAX_MARKS = 300
_IN_FULL, _FEWEST = 100, 8  # lists whose notes keep every detail; entries that any list may keep
LONGEST_WAIT = 3 * 365 * 86400  # an earlier time is from a clock that was never set, or is no time at all
_SKEW_ALLOWED = 2.0  # a stamp is made a moment before its push, and clocks differ a little


def share_of(most: int, lists: int) -> int:
    """How many marks or runs each of this many lists may keep, so that all of them together stay within a few MB."""
    return max(_FEWEST, most * _IN_FULL // max(_IN_FULL, lists))


class Since(NamedTuple):
    """When a job began to wait, by the Redis clock. If not exact, it began no later than this."""

    at: float
    exact: bool


class Mark(NamedTuple):
    end: int
    after: float | None  # its elements arrived later than this; None if nobody was looking
    seen: float

    def since(self, stamp: float | None) -> Since:
        """Believe a producer's stamp only if it fits what we saw."""
        earliest = self.seen - LONGEST_WAIT if self.after is None else self.after - _SKEW_ALLOWED
        if stamp is None or not earliest <= stamp <= self.seen + _SKEW_ALLOWED:
            return Since(self.seen, exact=False)
        return Since(min(stamp, self.seen), exact=True)

    def since_due(self, stamp: float | None, due: float) -> float:
        """A job with an ETA waits from then, unless it was sent later than that."""
        if stamp is None and due >= (self.after or self.seen - LONGEST_WAIT):
            return due
        return max(due, self.since(stamp).at)


class Run(NamedTuple):
    """`jobs` elements between two positions that have a due time."""

    start: int
    end: int
    jobs: int
    first_due: float
    last_due: float


class Track(BaseModel):
    """One list, as it is remembered between samples."""

    start: int = 0  # the position of the next element to be taken
    marks: list[Mark] = Field(default_factory=list)
    head: str = ""  # digests of the elements at the two ends
    newest: str = ""
    stamps_moved: float = 0  # by steps of the clock, for the elements that were there before anybody looked
    rest_until: float = 0  # its ends are so large that they are not read before then, unless its length changes
    # For lists whose elements never change, so that each is read once:
    read_to: int = 0
    runs: list[Run] = Field(default_factory=list)
    oldest: Since | None = None  # of the elements with no due time
    newest_id: str = ""

    @property
    def end(self) -> int:
        return self.marks[-1].end if self.marks else self.start

    def mark(self, position: int) -> Mark:
        return self.marks[min(bisect_right(self.marks, position, key=lambda mark: mark.end), len(self.marks) - 1)]

    def since(self, position: int, stamp: float | None) -> Since:
        mark = self.mark(position)
        return mark.since(stamp + self.stamps_moved if stamp is not None and mark.after is None else stamp)

    def moved(self, start: int, end: int, after: float | None, seen: float, most: int = MAX_MARKS) -> "Track":
        """The list now spans these positions. Those beyond its old end are new."""
        old_end = min(self.end, end)
        marks = [mark for mark in self.marks if start < mark.end < old_end]
        if start < old_end and self.marks:
            marks.append(self.mark(old_end - 1)._replace(end=old_end))
        if end > old_end or not marks:
            marks.append(Mark(end, after, round(seen, 3)))
        while len(marks) > most:
            # Give up the precision that is the smallest part of an age.
            index = min(
                range(len(marks) - 1),
                key=lambda i: (marks[i + 1].seen - (marks[i].after or 0)) / max(1e-3, seen - marks[i].seen),
            )
            marks[index : index + 2] = [marks[index + 1]._replace(after=marks[index].after)]
        return self.model_copy(update={"start": start, "marks": marks})

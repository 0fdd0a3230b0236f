"""One line of the history. Lines are stored in Redis, so a field may be added only at the end of either half."""

import hashlib
import json
from typing import NamedTuple, Self

from watchbill.core.job import Outcome, State

STORED_STATES: tuple[State, ...] = ("done", "waiting", "failed", "revoked", "unknown")  # Redis has their places in this

_ENCODE = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_FIGURES, _TEXTS = 14, 7  # the fields of each half


class Entry(NamedTuple):
    """An attempt that has ended, or with `attempt` 0 a person's decision about a failed job."""

    at: float  # when it ended, by the store's clock
    connection: str
    queue: str
    outcome: Outcome
    attempt: int
    runtime_s: float | None = None
    wait_s: float | None = None
    silenced: bool = False
    reason: str = ""  # "duplicate", or as in JobRun like those below
    host: str = ""
    sent_at: float | None = None
    due_at: float | None = None
    started_at: float | None = None
    held_for: str = ""
    # The second half is what a search reads, so that a number does not stop at every time that contains it.
    id: str = ""
    job: str = ""
    tags: list[str] = []  # noqa: RUF012 - never changed
    arguments: str = ""
    error: str = ""
    parent: str = ""
    group: str = ""

    @property
    def state(self) -> State:
        """Of the job, until its next entry."""
        if self.outcome == "dropped":
            return "done" if self.reason == "duplicate" else "unknown" if self.reason == "unseen" else "revoked"
        return "waiting" if self.outcome == "retried" else self.outcome

    def without_time(self) -> str:
        """The line after its first field, which Redis fills in."""
        line = f"{_ENCODE(self[1:_FIGURES])[1:]}\t{_ENCODE(self[_FIGURES:])}\n"
        return line if line.isascii() else line.encode(errors="replace").decode()

    @classmethod
    def parse(cls, line: str) -> Self:
        figures, texts = json.loads("[" + line.replace("\t", ",") + "]")
        return cls(*figures[:_FIGURES], *texts[:_TEXTS])


def job_key(connection: str, id: str) -> str:
    """Names a job in a fixed number of bytes."""
    return hashlib.blake2b(f"{connection}\n{id}".encode(errors="replace"), digest_size=8).hexdigest()

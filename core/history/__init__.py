"""What became of each job: its attempts, kept in the store within a bound of bytes and time."""

from watchbill.core.history.entry import Entry
from watchbill.core.history.reader import History

__all__ = ["Entry", "History"]

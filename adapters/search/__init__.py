"""Finding a job wherever it is, and telling its story."""

from watchbill.adapters.search.finding import Results, Search
from watchbill.adapters.search.shown import ShownJob
from watchbill.adapters.search.story import Story

__all__ = ["Results", "Search", "ShownJob", "Story"]

"""Matching names against the config's globs."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(patterns: Iterable[str], name: str) -> list[str]:
    """The patterns that match `name`, least specific first. The exact name is the most specific."""
    found = [pattern for pattern in patterns if pattern == name or fnmatchcase(name, pattern)]
    return sorted(found, key=lambda pattern: (pattern == name, sum(char not in "*?" for char in pattern)))

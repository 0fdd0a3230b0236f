"""What the entries of a cron config and of a running `rq cron` have in common. It needs no RQ."""

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from watchbill.core.job import call_of
from watchbill.core.schedules.entry import Entry

OUTCOME_KEPT = 450.0  # RQ keeps a result for 500 s by default, and the recorder passes on none that is as old
_LONGEST_ARGUMENT = 75


def call(job: str, args: Any, kwargs: Any) -> int | None:
    """From the description that RQ will give the job."""

    def shown(value: object) -> str:
        text = repr(value)
        return text[:_LONGEST_ARGUMENT] + "..." * (len(text) > _LONGEST_ARGUMENT)

    try:
        json.dumps([args, kwargs])
    except (TypeError, ValueError):
        return None  # each process may spell it differently
    words = [*map(shown, args), *sorted(f"{name}={shown(value)}" for name, value in kwargs.items())]
    return call_of(f"{job}({', '.join(words)})")


def outcome_kept(result_ttl: float | None) -> float:
    return OUTCOME_KEPT if result_ttl is None or result_ttl < 0 else min(result_ttl, OUTCOME_KEPT)


def origin_of(config_file: str) -> str:
    """The same for a path and a module, and in whichever folder a release is."""
    return "rq cron " + PurePath(config_file).name.removesuffix(".py").rpartition(".")[2]


def told_apart(entries: Iterable[Entry]) -> Iterator[Entry]:
    """RQ's names need not be unique, so an entry is known by what it says. Each comes with its schedule for a key."""
    names, keys = Counter[str](), Counter[str]()
    for entry in entries:
        said = f"{entry.job} {entry.call} {entry.queue} {entry.key}"
        key = f"{entry.name}#{zlib.crc32(said.encode(errors='replace')):08x}"
        names[entry.name] += 1
        keys[key] += 1
        yield replace(entry, key=_numbered(key, keys[key]), name=_numbered(entry.name, names[entry.name]))


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name} ({number})"

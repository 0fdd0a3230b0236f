"""Counts and runtime histograms by job class that only grow, as Prometheus wants them."""

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple, get_args

from watchbill.core.job import UNKNOWN_JOB, JobRun, Outcome
from watchbill.core.metrics.cells import OTHER_JOBS
from watchbill.core.redis.scripts import lua
from watchbill.core.redis.store import Store

ADD_TOTALS = lua(__package__, "totals")
MAX_CLASSES = 500  # of the whole fleet; each connection's others are summed
# Stored counts are named for these, so a bound may be added but never changed.
BOUNDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, float("inf"))
_BINS, _SUM = [f"le{bound:g}" for bound in BOUNDS], "sum"

_LONGEST_NAME = 160  # bytes

JobClass = tuple[str, str, str]  # connection, queue and job


class Totals(NamedTuple):
    attempts: dict[str, float]  # by outcome
    at_most: list[float]  # for each of BOUNDS, how many ran no longer
    runtime_s: float


def changes(runs: Iterable[JobRun]) -> dict[str, Any]:
    """As lua/totals.lua takes them."""
    classes: dict[JobClass, dict[str, float]] = {}
    for run in runs:
        cell = classes.setdefault((run.connection, run.queue, run.job), {})
        cell[run.outcome] = cell.get(run.outcome, 0) + 1
        if run.runtime_s is not None:
            name = _BINS[bisect_left(BOUNDS, run.runtime_s)]
            cell[name], cell[_SUM] = cell.get(name, 0) + 1, cell.get(_SUM, 0) + max(0, run.runtime_s)
    rows = [
        [_name(connection, queue, job or UNKNOWN_JOB), _name(connection), cell]
        for (connection, queue, job), cell in classes.items()
    ]
    return {"rows": rows, "most": MAX_CLASSES}


def read_totals(store: Store) -> dict[JobClass, Totals]:
    found = {}
    for name, text in store.redis.hgetall(store.key("metrics", "totals")).items():
        cell = Counter[str](json.loads(text))
        attempts = {outcome: float(cell[outcome]) for outcome in get_args(Outcome)}
        found[tuple(json.loads(name))] = Totals(attempts, list(accumulate(cell[name] for name in _BINS)), cell[_SUM])
    return found


def _name(connection: str, queue: str = OTHER_JOBS, job: str = OTHER_JOBS) -> str:
    return json.dumps([connection, *map(_short, (queue, job))], ensure_ascii=False)


def _short(name: str) -> str:
    return name[:_LONGEST_NAME].encode(errors="replace")[:_LONGEST_NAME].decode(errors="ignore")

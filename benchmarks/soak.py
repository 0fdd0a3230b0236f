"""100,000 jobs through one fleet: whether its memory and Watchbill's keys grow with them."""

import re
import time
from typing import NamedTuple

from support.site import family
from support.waiting import until

from benchmarks.bench import marks, project, start

JOBS, STEP = 100_000, 10_000
# History grows with the clock up to its retention, whatever the number of jobs. `kept` lists its steps.
HISTORY = re.compile(rb"watchbill:metrics:(queue:|idle:|kept:|batches$)")


class Footprint(NamedTuple):
    memory_mb: float
    keys: int
    stored_kb: float
    history_kb: float
    step_kb: float  # the largest ten seconds of history


def footprint(site, fleet):
    time.sleep(1)  # for the last metrics to be written
    found = site.redis.scan_iter("watchbill:*", 10_000)
    sizes = {key: (site.redis.memory_usage(key, samples=0) or 0) / 1024 for key in found}
    sizes = {key: size for key, size in sizes.items() if not key.startswith(b"watchbill:history:")}  # history.py has it
    rest = [size for key, size in sizes.items() if not HISTORY.match(key)]
    step = max(size for key, size in sizes.items() if key.startswith(b"watchbill:metrics:queue:main:q:10:"))
    memory = sum(member.memory_full_info().pss for member in family(fleet)) / 2**20
    return Footprint(memory, len(rest), sum(rest), sum(sizes.values()) - sum(rest), step)


def run(rounds):
    for framework in ("celery", "rq"):
        with project(framework) as site:
            fleet, seen = start(site, "watchbill", reuse=True), []
            for step in range(1, JOBS // STEP + 1):
                site.send_many("tiny.empty", [()] * STEP)
                site.send("tiny.mark")
                until(lambda step=step: len(marks(site)) == step, timeout=300, step=0.2)
                if step in (2, JOBS // STEP):
                    seen.append(footprint(site, fleet))
        early, late = seen
        units = ("MB", "keys", "kB", "kB of history", "kB in its largest step")
        figures = ", ".join(f"{a:.4g} then {b:.4g} {unit}" for a, b, unit in zip(early, late, units, strict=True))
        flat = late.memory_mb < early.memory_mb * 1.05 and late.stored_kb < early.stored_kb * 1.05
        yield f"After 20,000 and 100,000 jobs, {framework}", figures, flat and late.step_kb < early.step_kb * 2

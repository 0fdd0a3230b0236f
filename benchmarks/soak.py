"""100,000 jobs through one fleet: whether its memory and Watchbill's keys grow with them."""

import time

from support.site import family
from support.waiting import until

from benchmarks.bench import marks, project, start

JOBS, STEP = 100_000, 10_000


def footprint(site, fleet):
    time.sleep(1)  # for the last metrics to be written
    keys = list(site.redis.scan_iter("watchbill:*", 10_000))
    stored = sum(site.redis.memory_usage(key, samples=0) or 0 for key in keys)
    return sum(member.memory_full_info().pss for member in family(fleet)) / 2**20, len(keys), stored / 1024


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
        figures = ", ".join(
            f"{a:.0f} then {b:.0f} {unit}" for a, b, unit in zip(early, late, ("MB", "keys", "kB"), strict=True)
        )
        # Metrics add a little with every minute, up to their retention; five times the jobs must add next to nothing.
        yield (
            f"After 20,000 and 100,000 jobs, {framework}",
            figures,
            late[0] < early[0] * 1.1 and late[2] < early[2] * 1.25,
        )

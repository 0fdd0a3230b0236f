"""What an idle fleet of 20 processes on 10 queues costs, with the checker."""

import statistics
import time

from benchmarks.bench import commands, cpu_seconds, project, spread, start

SECONDS = 10


def run(rounds):
    for framework in ("celery", "rq"):
        with project(framework) as site:
            fleet = start(site, "watchbill", [f"q{n}" for n in range(10)], processes=20)
            time.sleep(5)
            shares, before = [], commands(site.redis)
            for _ in range(rounds):
                began = cpu_seconds(fleet)
                time.sleep(SECONDS)
                shares.append((cpu_seconds(fleet) - began) / SECONDS * 100)
            calls, every = (
                (end - begin) / SECONDS / rounds for begin, end in zip(before, commands(site.redis), strict=True)
            )
        figures = f"{spread(shares, 1)}% of a core; {calls:.0f} calls and {every:.0f} commands a second; target 2%"
        yield f"Idle fleet, {framework}", figures, statistics.median(shares) < 2

"""Holding and releasing jobs of 1 MB, at the usual number and at ten times."""

import os
import time

import psutil
from support.looking import summary
from support.waiting import until

from benchmarks.bench import project

USUAL = 40
POLICY = '[jobs."jobs.gated"]\nwithout_overlapping = "one"'


def cost(framework, jobs):
    """Redis's CPU seconds, and its slowest call in ms."""
    with project(framework) as site:
        site.configure(POLICY, min_processes=2, max_processes=2)
        site.send("gated", "first")
        # RQ's own later jobs never reach a hold, so there they wait for a lock.
        options = {"countdown": 3600} if framework == "celery" else {}
        size = 375_000 if framework == "celery" else 875_000  # 1 MB once encoded, or compressed
        for _ in range(jobs):
            site.send("gated", os.urandom(size).hex(), **options)
        site.redis.config_set("slowlog-log-slower-than", 500)
        site.redis.config_set("slowlog-max-len", 100_000)
        redis = psutil.Process(site.server.process.pid)
        began = sum(redis.cpu_times()[:2])
        fleet = site.start()
        until(lambda: sum(summary(site).held_by.values()) == jobs, timeout=300, step=0.5)
        fleet.terminate()
        time.sleep(1)
        site.raise_flag("go")
        fleet.wait()
        assert site.ask("release")["held"] == jobs
        slowest = max((call["duration"] for call in site.redis.slowlog_get(100_000)), default=0)
        return sum(redis.cpu_times()[:2]) - began, slowest / 1000


def run(rounds):
    for framework in ("celery", "rq"):
        (small, _), (large, slowest) = (cost(framework, jobs) for jobs in (USUAL, 10 * USUAL))
        figures = f"{small:.2f} s of Redis's CPU for {USUAL}, {large:.2f} s for {10 * USUAL}: {large / small:.1f} times"
        yield f"Holding and releasing 1 MB jobs, {framework}", f"{figures}; target 12", large / small <= 12
        yield "  Its slowest Redis call", f"{slowest:.1f} ms; target 50", slowest < 50

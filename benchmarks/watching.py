"""What watching costs Redis with large jobs, many countdowns and many idle queues: the usual size, and ten times it."""

import os
import time
from datetime import UTC, datetime

from support.watching import Watcher

from benchmarks.bench import project
from watchbill.core.waits import waiting_jobs

MB = 1 << 20
LONGEST_CALL_MS = 50
GROWTH = 15  # at ten times the size


def cost(redis, work):
    """Milliseconds of Redis's CPU, its slowest call in milliseconds, and the MB by which its process grew."""

    def usage():
        cpu, memory = redis.info("cpu"), redis.info("memory")
        return (cpu["used_cpu_user"] + cpu["used_cpu_sys"]) * 1000, memory["used_memory_rss"] / MB

    redis.config_set("slowlog-log-slower-than", 500)
    redis.config_set("slowlog-max-len", 100_000)
    time.sleep(0.3)  # Redis notes its size only now and then
    cpu, size = usage()
    redis.slowlog_reset()
    work()
    slowest = max((entry["duration"] for entry in redis.slowlog_get(100_000)), default=500) / 1000
    spent = usage()[0] - cpu
    time.sleep(0.3)
    return spent, slowest, usage()[1] - size


def large_jobs(framework, count, **options):
    with project(framework) as site:
        watcher = Watcher(site)
        watcher.send(**options)
        watcher.rows()
        for _ in range(count):
            site.send("quick", os.urandom(MB // 2).hex(), **options)
        watcher.send()
        watcher.take()

        def watch():
            rows = [watcher.row() for _ in range(3)]
            assert rows[-1].wait_s is None or rows[-1].depth + rows[-1].held == count + 1
            waiting_jobs(watcher.project, "main", "q", 0, 10)

        return cost(site.redis, watch)


def countdowns(count):
    with project("celery") as site:
        watcher = Watcher(site)
        watcher.send_later(3600)
        watcher.flood(count // 2)
        watcher.send(eta=datetime.fromtimestamp(time.time() - 100, UTC))
        watcher.send_later(3600)
        watcher.flood(count // 2)

        def watch():
            assert watcher.row().wait_s >= 100

        return cost(site.redis, watch)


def compared(name, usual, larger):
    times = larger[0] / usual[0]
    figures = (
        f"{usual[0]:.0f} and {larger[0]:.0f} ms of Redis's CPU: {times:.1f} times; slowest call {larger[1]:.1f} ms; "
        f"Redis grew by {larger[2]:.0f} MB; targets {GROWTH} and {LONGEST_CALL_MS}"
    )
    return name, figures, times <= GROWTH and larger[1] < LONGEST_CALL_MS


def idle_commands(framework, queues):
    with project(framework) as site:
        site.configure(queues=[f"q{n}" for n in range(queues)], balance=False, max_processes=2)
        watcher = Watcher(site)
        watcher.rows()
        return watcher.commands_per_sample()


def run(rounds):
    def best(measure, *args, **options):
        return [min(figures) for figures in zip(*(measure(*args, **options) for _ in range(rounds)), strict=True)]

    for framework in ("celery", "rq"):
        yield compared(
            f"Watching 25 and 250 jobs of 1 MB, {framework}", *(best(large_jobs, framework, n) for n in (25, 250))
        )
        few, many = (idle_commands(framework, queues) for queues in (100, 1000))
        yield (
            f"One sample of 100 and 1,000 idle queues, {framework}",
            f"{few} and {many} commands; target 600",
            many <= 600,
        )
    sizes = (best(large_jobs, "celery", n, countdown=3600) for n in (10, 100))
    yield compared("Watching 10 and 100 countdowns of 1 MB", *sizes)
    yield compared(
        "Finding a due job among 10,000 and 100,000 countdowns", *(best(countdowns, n) for n in (10_000, 100_000))
    )

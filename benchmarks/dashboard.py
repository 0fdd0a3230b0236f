"""Page times with 200 queues, a million waiting jobs and 100,000 failed ones, over those at a tenth of that.

Both sizes run at once, each with its own Redis and `watchbill dashboard`, and are asked in turn, so that other load
on the machine falls on both. It needs about 1 GB of memory.

Pages about queues are faster at the full size: past 25 queues they share a reading that is taken in the background.
What that reading costs shows in the routes for machines, which always take a new one and list every queue.
"""

import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
from celery import Celery
from redis import Redis
from rq import Queue

from watchbill.adapters.projects.opening import open_project
from watchbill.core.config import load_config
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Failure
from watchbill.core.project import Project
from watchbill.core.redis.private_server import RedisServer

QUEUES, WAITING, FAILED = 200, 1_000_000, 100_000
ROUNDS = 15
PAGES = [
    "/",
    "/queues/main/q0",
    "/incidents",
    "/jobs",
    "/jobs?q=absent",
    "/failed",
    "/failed?queue=q0",
    "/failed?q=absent",
    "/in-doubt",
    "/doctor",
]
COLD = "/ just after a change"
MACHINES = ["/metrics", "/api/hosts"]


def fill(project: Project, url: str, queues: int, waiting: int, failed: int) -> None:
    """Each job is a copy of one that the framework's own producer made."""
    broker, redis = project.connections["main"], project.redis("main")
    for number in range(queues):
        name = f"q{number}"
        key, count = broker.transport.lists(name)[0], (waiting + failed) // queues
        if broker.adapter == "celery":
            with Celery(broker=url) as app:
                app.send_task("shop.send", [number], queue=name)
            items = [redis.lpop(key)] * count
        else:
            job = Queue(name, connection=redis).enqueue("shop.send", number)
            redis.lpop(key)
            items = [f"{name}-{index}".encode() for index in range(count)]
            copy = "for _, id in ipairs(ARGV) do redis.call('COPY', KEYS[1], 'rq:job:' .. id) end"
            redis.eval(copy, 1, job.key, *items)
        redis.rpush(key, *items[failed // queues :])
        for index, item in enumerate(items[: failed // queues]):
            failure = Failure("error", f"Error{index % 5}", "the downstream refused", "Traceback")
            project.failed("main").add(name, key, item, JobInfo(f"{name}-{index}", "shop.send"), failure)


@contextlib.contextmanager
def fleet(adapter: str, divisor: int) -> Iterator[tuple[httpx.Client, Redis]]:
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        config = Path(folder) / "watchbill.toml"
        # Every queue is over its threshold, as it would be with such a backlog.
        config.write_text(f'[connections.main]\nadapter = "{adapter}"\nurl = "{server.url}"\n[waits]\n"*" = 1\n')
        fill(open_project(load_config(config)), server.url, QUEUES // divisor, WAITING // divisor, FAILED // divisor)
        command = [sys.executable, "-m", "watchbill", "dashboard", "--port", "0", "--config", config]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                address = re.search(r"http://[^/]+", process.stdout.readline())[0]
                with httpx.Client(base_url=address, timeout=120, trust_env=False) as web:
                    yield web, server.client
            finally:
                process.terminate()


def timed(web: httpx.Client, page: str) -> float:
    if page == COLD:
        web.post("/actions/continue")
    began = time.perf_counter()
    web.get("/" if page == COLD else page).raise_for_status()
    return (time.perf_counter() - began) * 1000


def measure(adapter: str) -> Iterator[tuple[str, str, bool | None]]:
    with fleet(adapter, 1) as (large, redis), fleet(adapter, 10) as (small, _):
        redis.config_set("slowlog-log-slower-than", 1000)
        redis.config_set("slowlog-max-len", 100_000)
        redis.slowlog_reset()
        for page in [*PAGES, COLD]:
            rounds = [(timed(small, page), timed(large, page)) for _ in range(ROUNDS)]
            tenth, full = map(statistics.median, zip(*rounds, strict=True))
            figures = f"{tenth:.1f} ms at a tenth, {full:.1f} in full: {full / tenth:.2f} times; target 2"
            yield f"Page {page}, {adapter}", figures, full <= 2 * tenth
        for route in MACHINES:
            tenth, full = (statistics.median(timed(web, route) for _ in range(3)) for web in (small, large))
            yield f"  {route}, read anew", f"{tenth:.1f} ms at a tenth, {full:.1f} in full", None
        calls = [(entry[2], entry[3][0].decode()) for entry in redis.execute_command("SLOWLOG", "GET", 100_000)]
        micros, command = max(calls, default=(1000, "none reached it"))
        yield "  Slowest Redis call", f"{micros / 1000:.1f} ms ({command})", None


def run(rounds: int) -> Iterator[tuple[str, str, bool | None]]:
    for adapter in ("celery", "rq"):
        yield from measure(adapter)

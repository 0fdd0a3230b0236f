"""What the speed benchmarks share."""

import contextlib
import io
import statistics
import tempfile
from pathlib import Path

import psutil
from support.site import Site, family
from support.waiting import until

from watchbill.core.redis.private_server import RedisServer

EMPTY_JOB = """
    import os, time

    def empty():
        pass

    def mark():
        with open(os.environ["SITE_JOURNAL"] + ".marks", "a") as marks:
            marks.write(f"{time.time()}\\n")
"""
AS_TASKS = """
    from celery_site import app
    app.task(empty), app.task(mark), app.task(empty, name="tiny.other")
"""


@contextlib.contextmanager
def project(framework):
    """A site with its own Redis, and the jobs `tiny.empty` and `tiny.mark`."""
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        site = Site(framework, server, Path(folder))
        site.add_module("tiny", EMPTY_JOB + (AS_TASKS if framework == "celery" else ""))
        try:
            yield site
        finally:
            with contextlib.redirect_stdout(io.StringIO()):  # it prints the logs, for tests
                site.__exit__()


def start(site, kind, queues=("q",), processes=2, reuse=False, floor=None):
    """A stock fleet or Watchbill's, once it has run a job."""
    if kind == "watchbill":
        floor = floor or max(1, processes // len(queues))
        quiet = ["--quiet"] if site.framework == "rq" else []  # as stock is below
        sizes = {"min_processes": floor, "max_processes": processes}
        site.configure(queues=list(queues), **sizes, reuse_processes=reuse, worker_args=quiet)
        fleet = site.start()
    elif kind == "solo":
        flags = ["-Q", ",".join(queues), "-P", "solo", "--without-gossip", "--without-mingle"]
        for number in range(processes):
            fleet = site.spawn("celery", "-A", "celery_site", "worker", *flags, "-n", f"solo{number}")
        until(lambda: site.redis.info("clients")["blocked_clients"] == processes)
    elif site.framework == "celery":
        flags = ["-Q", ",".join(queues), "-c", str(processes), "--without-gossip", "--without-mingle"]
        fleet = site.spawn("celery", "-A", "celery_site", "worker", *flags)
    else:
        simple = ["-w", "rq.worker.SimpleWorker"] if reuse else []
        fleet = site.spawn("rq", "worker-pool", *queues, "-u", site.url, "-n", str(processes), "--quiet", *simple)
    site.send("quick", "warm", queue=queues[0])
    until(lambda: site.tags("end", "warm"))
    return fleet


def marks(site):
    file = Path(f"{site.journal}.marks")
    return [float(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def cpu_seconds(fleet):
    total = 0
    for member in family(fleet):
        with contextlib.suppress(psutil.Error):
            total += sum(member.cpu_times()[:4])
    return total


def commands(redis):
    """Calls by clients, and all commands with those inside scripts."""
    stats = redis.info("stats")
    return stats["total_reads_processed"], stats["total_commands_processed"]


def spread(values, digits=0):
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def ratio(ours, theirs):
    return statistics.median(ours) / statistics.median(theirs)


def compared(name, theirs, ours, target, every_run=False):
    each = [one / other for one, other in zip(ours, theirs, strict=True)]
    figures = f"theirs {spread(theirs)}, Watchbill {spread(ours)} jobs/s: {spread(each, 2)} times; target {target}"
    return name, figures + " on every run" * every_run, (min if every_run else statistics.median)(each) >= target

"""Two hosts with short leases, for the tests that break them."""

import contextlib
import signal
from datetime import timedelta

from support.processes import destroy, processes_of, titled
from support.waiting import until
from watchbill.core.ledger import Filter

LEASE = 2
REPEATABLE = '[jobs."jobs.gated"]\nmax_crashes = 3'


class Fleet:
    def __init__(self, site):
        self.site = site

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        destroy(self.site)  # orphans too

    def configure(self, extra="", processes=2, **connection):
        settings = {"min_processes": processes, "max_processes": processes}
        self.site.configure(extra, connection={"lease": LEASE, **connection}, **settings)
        self.project = self.site.project()

    def start(self, host="a"):
        self.site.env["WATCHBILL_HOST"] = host
        try:
            return self.site.start()
        finally:
            del self.site.env["WATCHBILL_HOST"]

    def the(self, word, host="a"):
        """The pool or the sidecar."""
        return until(lambda: titled(processes_of(self.site, host), word))[0]

    def running(self, job, tag, *args, **options):
        """Send a job and wait for its start. Returns its id and its pid."""
        id = self.site.send(job, tag, *args, **options)
        return id, until(lambda: self.site.events("start", tag))[0]["pid"]

    def send_in(self, seconds, job, *args):
        if self.site.framework == "rq":
            self.site.queue().enqueue_in(timedelta(seconds=seconds), f"jobs.{job}", *args)
        else:
            self.site.send(job, *args, countdown=seconds)

    def failed(self):
        return list(self.project.failed("main").matching(Filter()))

    def settle(self):
        """Wait until no job is queued, held or claimed, so that none can start again."""

        def empty():
            summary = self.project.ledger("main").summaries(["q"])["q"]
            return not (summary.listed or summary.running or summary.held_by)

        until(empty)

    def outlast_a_lease(self, times=2.5):
        """Wait until a lease has been renewed for so long that one which was not would have been taken."""
        ledger = self.project.ledger("main")
        until_at = ledger.redis.time()[0] + 1 + LEASE * (times + 1)
        until(lambda: ledger.redis.zcount(f"{ledger.prefix}leases", until_at - 1, "+inf"))

    def finishes_once(self, tag):
        self.site.raise_flag("go")
        until(lambda: self.site.tags("end", tag))
        self.settle()
        assert self.site.tags("start", tag) == self.site.tags("end", tag) == [tag]
        assert self.failed() == []

    def serves(self, tag="later"):
        self.site.send("quick", tag)
        until(lambda: self.site.tags("end", tag))

    def says(self, process, words):
        until(lambda: words in self.site.log(process))


@contextlib.contextmanager
def stopped(server):
    server.process.send_signal(signal.SIGTERM)  # it writes its log out first
    server.process.wait()
    server.stop()
    yield
    server.start()


@contextlib.contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def full(server):
    server.client.config_set("maxmemory", 1)
    yield
    server.client.config_set("maxmemory", 0)

"""One run: two hosts, a stream of jobs, faults, and then the audit."""

import contextlib
import json
import re
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random

from support.failover import NamedRedis
from support.processes import destroy, processes_of, title
from support.site import Site
from support.waiting import until

from chaos.audit import Blow, audit, unaccounted
from chaos.clocks import Clock
from chaos.faults import BROKER_WEIGHTS, WEIGHTS, Faults
from chaos.hosts import Host
from chaos.stream import Stream
from watchbill.core.fleet.controls import Controls, Order
from watchbill.core.ledger import Filter
from watchbill.core.ledger.outbox import Outbox
from watchbill.core.operations import ordering
from watchbill.core.redis.private_server import server_binary

LEASE = 3
QUEUES = ["q", "side"]
STALLED = 45  # seconds without a line in the journal, after which what is missing counts as lost
# Redis writes its log before it replies, so killing its process loses nothing even with no fsync.
DURABLE = ("--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-min-size", "16mb")
TURNS = """
[jobs."work.*"]
fair_by = "{customer}"
[jobs."work.repeatable"]
uses = ["crm"]
[downstreams.crm]
concurrency = 2
per = "{customer}"
"""
ON_RABBITMQ = """
    from celery_site import app
    from kombu import Queue

    quorum = Queue("side", routing_key="side", queue_arguments={"x-queue-type": "quorum"})
    app.conf.task_queues = [Queue("q", routing_key="q"), quorum]
    app.conf.broker_native_delayed_delivery_queue_type = "classic"  # 28 quorum queues would slow each restart
"""


@dataclass
class Report:
    jobs: int
    faults: Counter
    done: int
    failed: int
    reruns: int
    problems: list


def run(framework, seed, faults, jobs, folder, say=lambda text: None, fair=False):
    if framework != "rabbitmq":
        return _run(framework, None, seed, faults, jobs, folder, say, fair)
    from support.rabbitmq import RabbitNode

    with RabbitNode(folder / "rabbitmq") as node, node.vhost() as rabbit:
        return _run("celery", rabbit, seed, faults, jobs, folder, say, fair)


def _run(framework, rabbit, seed, faults, jobs, folder, say, fair):
    clock = Clock(folder, "redis")
    redis = NamedRedis(folder / "redis", *DURABLE, binary=clock.wrap(server_binary()))
    with redis as server, Site(framework, server, folder) as site:
        site.add_module("work", (Path(__file__).parent / "work.py").read_text())
        if rabbit:
            site.run_on(rabbit.url).add_module("queues", ON_RABBITMQ)
        pool = f"queues = {json.dumps(QUEUES)}\nmax_processes = 6\n"
        reuse = "reuse_processes = true" if framework == "rq" else ""
        site.configure(
            f"[supervisors.a]\n{pool}{reuse}\n[supervisors.b]\n{pool}{TURNS * fair}", connection={"lease": LEASE}
        )
        hosts = [Host(site, name) for name in "ab"]
        try:
            return Run(site, hosts, clock, rabbit, seed, say).play(faults, jobs)
        finally:
            destroy(site)
            for host in hosts:
                host.close()
            while site.processes:  # their logs stay in the folder, and are too many to print
                site.processes.pop().wait()


class Run:
    def __init__(self, site, hosts, redis_clock, rabbit, seed, say):
        self._rabbit, self._weights = rabbit, WEIGHTS | (BROKER_WEIGHTS if rabbit else {})
        self._site, self._say, self._project = site, say, site.project()
        # Apart, so that the plan of jobs and of faults does not depend on what the processes happen to be doing.
        self._plan, self._chance = Random(f"plan {seed}"), Random(f"chance {seed}")
        self._stream = Stream(site, Random(f"jobs {seed}"), long_seconds=LEASE * 1.5, rabbit=rabbit)
        self._faults = Faults(site, self._chance, LEASE, redis_clock, rabbit)
        self._hosts = hosts

    def play(self, faults, jobs):
        # Every kind once, so that a short run has them all too.
        kinds = list(self._weights)
        plan = [*kinds, *self._plan.choices(kinds, list(self._weights.values()), k=max(0, faults - len(kinds)))]
        self._plan.shuffle(plan)
        until(lambda: all(host.up for host in self._hosts))
        for number, name in enumerate(plan, 1):
            self._stream.send(max(0, jobs * number // len(plan) - len(self._stream.sent)))
            self._scale()
            host = until(lambda name=name: self._inject(name), timeout=120, step=0.1)
            self._say(f"{time.time():.3f} ({time.monotonic():.3f}) fault {number}: {name} on {host.name}")
            if name == "fail_over":
                self._reconnect()
            time.sleep(self._plan.uniform(0, 0.3))
        self._stream.close()
        problems = [*self._settle(), *self._stop()]
        sent, starts, done, failed = self._stream.sent, self._site.events("start"), self._done(), self._failed()
        problems += audit(
            sent, starts, done, failed, [*self._faults.blows, *self._given_up(starts)], self._faults.ahead
        )
        reruns = len(starts) - len({(start["tag"], start["attempt"]) for start in starts})
        return Report(len(sent), Counter(plan), len(done), len(failed), reruns, problems)

    def _reconnect(self):
        self._project = self._site.project()
        self._stream.reconnect()

    def _given_up(self, starts):
        """A worker that is stopped while Redis stays away is killed by its own pool."""
        logs = "".join(map(self._site.log, self._site.processes))
        said = {(int(pid), tag) for pid, tag in re.findall(r"Worker (\d+) stops waiting for Redis: \S+ (\S+)", logs)}
        return [Blow(start["worker"], start["at"]) for start in starts if (start["worker"], start["tag"]) in said]

    def _inject(self, name):
        self._tend()
        hosts = [host for host in self._hosts if host.up]
        host = hosts and self._chance.choice(hosts)
        return host and getattr(self._faults, name)(host) is not False and host

    def _scale(self):
        name, processes = self._plan.choice("ab"), self._plan.choice([None, None, 2, 4, 6])
        order = Order(action="scale", supervisor=name, processes=processes)
        Controls(self._project.store).send(ordering.masters(self._project, True, name), order)

    def _tend(self):
        for host in self._hosts:
            host.tend()

    def _done(self):
        return set(self._site.tags("end"))

    def _failed(self):
        return {job.id: job.reason for job in self._project.failed("main").matching(Filter())}

    def _left(self):
        summaries = self._project.ledger("main").summaries(QUEUES).values()
        left = sum(each.listed + each.running + sum(each.held_by.values()) for each in summaries)
        if self._rabbit:
            left += Outbox(self._project.ledger("main")).size() + sum(map(self._rabbit.depth, QUEUES))
        return left

    def _at_rest(self):
        return all(host.up for host in self._hosts) and not self._left()

    def _bring_retries_forward(self):
        """Both frameworks date a retry by its host's clock, so one from a host that was an hour ahead waits an hour."""
        ledger = self._project.ledger("main")
        for key in (f"{start}{queue}" for start in (f"{ledger.prefix}due:", "rq:scheduled:") for queue in QUEUES):
            if far := ledger.redis.zrangebyscore(key, ledger.now() + 10, "+inf"):
                ledger.redis.zadd(key, dict.fromkeys(far, ledger.now()), xx=True)

    def _settle(self):
        size, grew_at = 0, time.monotonic()
        while time.monotonic() - grew_at < STALLED:
            self._tend()
            self._bring_retries_forward()
            if (now := self._site.journal.stat().st_size) != size:
                size, grew_at = now, time.monotonic()
            elif self._at_rest() and not unaccounted(self._stream.sent, self._done(), self._failed()):
                return []
            time.sleep(0.3)
        return [f"the fleet stalled, with {self._left()} jobs left"]

    def _stop(self):
        for host in self._hosts:
            host.read_on()
            host.master.terminate()
        with contextlib.suppress(AssertionError):
            until(lambda: not processes_of(self._site), timeout=30, step=0.2)
        return [f"process {each.pid} ({title(each)}) is still running" for each in processes_of(self._site)]

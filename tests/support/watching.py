"""Watching a site's queues from the test's own process, and changing them as workers and clocks would."""

import dataclasses
import json
import time
from datetime import UTC, datetime, timedelta

from watchbill.adapters.celery.messages import ENQUEUED_AT
from watchbill.core.project import Project
from watchbill.core.waits import Sampler


class Watcher:
    def __init__(self, site, **broker):
        self.site = site
        if not (site.folder / "watchbill.toml").exists():
            site.configure()
        plain = site.project()
        self.project = Project(plain.config, {"main": dataclasses.replace(plain.brokers["main"], **broker)})
        self.key = self.project.brokers["main"].lists("q")[0]
        self.restart()

    def restart(self):
        self.sampler = Sampler(self.project)

    def rows(self):
        status = self.sampler.sample()
        assert not status.unreachable
        return {row.queue: row for row in status.queues}

    def row(self, queue="q"):
        return self.rows()[queue]

    def sample_between(self):
        """Sample, and return the times between which it happened."""
        before = time.time()
        self.rows()
        return before, time.time()

    def assert_waits_since(self, earliest, latest):
        """The wait fits a job that began to wait between these times, however slow this machine is."""
        before = time.time()
        row = self.row()
        assert before - latest - 0.01 <= row.wait_s <= time.time() - earliest + 0.01, row
        return row

    def send(self, count=1, job="quick", **options):
        return self.site.send_many(job, [(f"j{n}",) for n in range(count)], **options)

    def send_stamped(self, at, count=1, **options):
        """From a producer whose clock reads `at`."""
        if self.site.framework == "celery":
            return self.send(count, headers={ENQUEUED_AT: at}, **options)
        ids = self.send(count, **options)
        with self.site.redis.pipeline() as pipe:
            for id in ids:
                pipe.hset(f"rq:job:{id}", "enqueued_at", f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S.%fZ}")
            pipe.execute()
        return ids

    def send_later(self, seconds, count=1):
        if self.site.framework == "celery":
            return self.send(count, countdown=seconds)
        return [self.site.queue().enqueue_in(timedelta(seconds=seconds), "jobs.quick", "t").id for _ in range(count)]

    def take(self, count=1):
        """As a worker that leaves no trace."""
        pop = self.site.redis.rpop if self.site.framework == "celery" else self.site.redis.lpop
        return pop(self.key, count)

    def prefetch(self, count=1):
        """As a stock Celery worker."""
        for item in self.take(count):
            message = json.loads(item)
            tag, route = message["properties"]["delivery_tag"], message["properties"]["delivery_info"]
            self.site.redis.hset("unacked", tag, json.dumps([message, route["exchange"], route["routing_key"]]))
            self.site.redis.zadd("unacked_index", {tag: time.time()})

    def flood(self, count):
        """Many more copies of the newest job."""
        celery = self.site.framework == "celery"
        item = self.site.redis.lindex(self.key, 0 if celery else -1)
        for done in range(0, count, 5000):
            self.site.redis.execute_command("LPUSH" if celery else "RPUSH", self.key, *[item] * min(5000, count - done))

    def commands_per_sample(self):
        self.rows()
        self.site.redis.config_resetstat()
        self.rows()
        stats = self.site.redis.info("commandstats")
        assert "cmdstat_keys" not in stats
        return sum(figures["calls"] for figures in stats.values())

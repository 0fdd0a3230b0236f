"""Watching a site's queues from the test's own process, and changing them as workers and clocks would."""

import dataclasses
import json
import re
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
        self.project = Project(
            plain.config, {"main": dataclasses.replace(plain.connections["main"].transport, **broker).connection()}
        )
        self.key = self.project.connections["main"].transport.lists("q")[0]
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
        stamp = datetime.fromtimestamp(at, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        with self.site.redis.pipeline() as pipe:
            for id in ids:
                pipe.hset(f"rq:job:{id}", "enqueued_at", stamp)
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
        pipe = self.site.redis.pipeline()
        for item in self.take(count):
            message = json.loads(item)
            tag, route = message["properties"]["delivery_tag"], message["properties"]["delivery_info"]
            pipe.hset("unacked", tag, json.dumps([message, route["exchange"], route["routing_key"]]))
            pipe.zadd("unacked_index", {tag: time.time()})
        pipe.execute()

    def flood(self, count, at_once=5000):
        """Many more copies of the newest job."""
        celery = self.site.framework == "celery"
        item = self.site.redis.lindex(self.key, 0 if celery else -1)
        for done in range(0, count, at_once):
            self.site.redis.execute_command(
                "LPUSH" if celery else "RPUSH", self.key, *[item] * min(at_once, count - done)
            )

    def step_clock(self, seconds):
        """As if Redis's clock, which cannot be set here, had moved on: every stored time is moved the other way."""
        redis = self.site.redis

        def moved(number):
            return b"%.6f" % (float(number[0]) - seconds)

        for field, text in redis.hgetall("watchbill:waits:main").items():
            redis.hset("watchbill:waits:main", field, re.sub(rb"(?<=[:,\[])\d{10}\.\d+", moved, text))
        for key in redis.scan_iter("rq:job:*"):
            at = datetime.fromisoformat(redis.hget(key, "enqueued_at").decode()) - timedelta(seconds=seconds)
            redis.hset(key, "enqueued_at", f"{at:%Y-%m-%dT%H:%M:%S.%fZ}")
        clock = self.sampler._connections[0]._clock
        clock._last = clock._last[0] - seconds, clock._last[1]

    def commands_per_sample(self):
        self.rows()
        self.site.redis.config_resetstat()
        self.rows()
        stats = self.site.redis.info("commandstats")
        assert "cmdstat_keys" not in stats
        return sum(figures["calls"] for figures in stats.values())

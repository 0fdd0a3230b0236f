"""Guards on a test's own Redis, without any worker."""

import itertools
import json
from functools import cached_property

from watchbill.core.config import Config
from watchbill.core.ledger import Filter
from watchbill.core.policies.guards import Guards
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.verdicts import Call
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.store import Store

_serial = itertools.count()
PREFIX = "watchbill:guards:"


def config_of(url="redis://unused.invalid", **tables):
    return Config.model_validate({"connections": {"main": {"adapter": "rq", "url": url}}, **tables})


def guards_on(server, **tables):
    return Guards(Store(Endpoint.from_url(server.url)), config_of(server.url, **tables))


def job(account=1, amount=5):
    pass


def call(policy=None, *args, **fields):
    serial = next(_serial)
    defaults = {"token": f"t{serial}", "owner": "host", "id": f"job{serial}", "name": "charge", "kwargs": {}}
    return Call(**{**defaults, **fields}, policy=policy or Policy(), func=job, args=args)


def silence(server, owner, *, redis_was_up=True):
    """Make it so that an owner has not been heard for an hour."""
    now = server.client.time()[0]
    server.client.zadd(f"{PREFIX}owners", {owner: now - 3600})
    last = now + 1 if redis_was_up else now - 3600
    server.client.hset(f"{PREFIX}contact", mapping={"since": now - 7200, "last": last})


def keys_without_expiry(server):
    return [key for key in server.client.scan_iter(f"{PREFIX}*") if server.client.ttl(key) == -1]


class Fleet:
    """Workers of one kind for a site: "run" is `watchbill run`, "own" the user's with the one line, "stock" plain."""

    def __init__(self, site, kind):
        self.site, self.kind = site, kind
        site.modules.append("guarded_jobs")
        # Not for this process: Celery's results would go on reconnecting to the Redis of a test that has ended.
        site.env["CELERY_RESULT_BACKEND"] = site.url
        site.celery_conf.update(worker_lost_wait=0.5, task_default_queue="q")

    def start(self, tables="", processes=2):
        site = self.site
        tables = f"[downstreams.db]\nconcurrency = 2\n{tables}"
        if self.kind == "run":
            site.configure(tables, {"lease": 4}, min_processes=processes, max_processes=processes)
            return [site.start()]
        if self.kind == "own":
            site.configure(tables, {"lease": 4})
            site.env["SITE_INSTALL"] = "1"
        if site.framework == "celery":
            return [site.stock_worker("-c", str(processes))]
        flags = ["-w", "watchbill.adapters.rq.Worker"] if self.kind == "own" else []
        return [site.stock_worker(*flags) for _ in range(processes)]

    def send(self, job, *args, **options):
        return self.site.send(job if "." in job else f"guarded_jobs.{job}", *args, **options)

    def result(self, id):
        if self.site.framework == "rq":
            return self.site.queue().fetch_job(id).return_value()
        stored = self.site.redis.get(f"celery-task-meta-{id}")
        return stored and json.loads(stored)["status"] == "SUCCESS" and json.loads(stored)["result"]

    def succeeded(self, id):
        if self.site.framework == "rq":
            return self.site.queue().fetch_job(id).is_finished
        return b'"SUCCESS"' in (self.site.redis.get(f"celery-task-meta-{id}") or b"")

    def failed(self):
        """Reasons by job id."""
        return {job.id: job.reason for job in self.project.failed("main").matching(Filter())}

    def held(self, reason):
        return self.project.ledger("main").summaries(["q"])["q"].held_by.get(reason, 0)

    @cached_property
    def project(self):
        return self.site.project()

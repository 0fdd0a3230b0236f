"""Jobs put straight into a failed list, in the test's own process."""

import base64
import json
import random

from rq import Queue
from rq.serializers import JSONSerializer

from watchbill.core.config.jobs import FailedSettings
from watchbill.core.job import JobInfo
from watchbill.core.ledger import FailedJobs, Failure, Filter


def text_of(size):
    """It does not compress."""
    return base64.b64encode(random.Random(size).randbytes(size))[:size].decode()


class Failing:
    def __init__(self, project, **settings):
        self.ledger = project.ledger("main")
        self.redis, self.prefix = self.ledger.redis, f"{self.ledger.prefix}failed:"
        self.list = self.ledger.transport.lists("q")[0]
        self.jobs = FailedJobs(self.ledger, FailedSettings(**settings), "main")

    def item(self, id, argument, failure_ttl=None):
        """What a worker holds when the job has just failed."""
        if self.ledger.address.adapter == "celery":
            body = base64.b64encode(json.dumps([["first", argument], {}, {}]).encode()).decode()
            headers, properties = {"id": id, "task": "shop.send"}, {"body_encoding": "base64", "delivery_tag": id}
            envelope = {"body": body, "content-type": "application/json", "content-encoding": "utf-8"}
            return json.dumps({**envelope, "headers": headers, "properties": properties}).encode()
        queue = Queue("q", connection=self.redis, serializer=JSONSerializer)
        job = queue.create_job("shop.send", ("first", argument), job_id=id, status="failed")
        job.save()
        queue.failed_job_registry.add(job, ttl=failure_ttl)
        return id.encode()

    def add(self, id, reason="error", argument="", tags=(), failure_ttl=None):
        item = self.item(id, argument, failure_ttl)
        failure = Failure(reason, "Oops", "It broke.", "Traceback\n" * 60)
        self.jobs.add("q", self.list, item, JobInfo(id, "shop.send"), failure, tags)

    def ids(self):
        return [job.id for job in self.jobs.matching(Filter())]

    def settle(self):
        for _ in range(500):
            if not self.jobs.maintain():
                return
        raise AssertionError("The list never came to rest.")

    def real_bytes(self):
        return sum(self.redis.memory_usage(key, samples=0) for key in self.redis.scan_iter(f"{self.prefix}*", 1000))

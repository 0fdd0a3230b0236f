"""A producer for each framework with after-commit dispatch on, which reads back what reached Redis."""

import base64
import json

import rq
from celery import Celery

from watchbill.adapters.celery.after_commit import defer_celery
from watchbill.adapters.rq.after_commit import defer_rq


class CeleryProducer:
    def __init__(self, server):
        self.redis = server.client
        self.app = Celery(broker=server.url, set_as_current=False)
        defer_celery(self.app)
        defer_celery(self.app)
        self.app.conf.update(task_default_queue="q", task_publish_retry=False)

    def send(self, value, queue="q"):
        return self.app.send_task("jobs.quick", [value], queue=queue).id

    def messages(self):
        return [json.loads(raw) for raw in reversed(self.redis.lrange("q", 0, -1))]

    def ids(self):
        return [message["headers"]["id"] for message in self.messages()]

    def sent(self):
        return [json.loads(base64.b64decode(message["body"]))[0][0] for message in self.messages()]

    def break_queue(self, name):
        self.redis.set(name, "not a list")


class RQProducer:
    def __init__(self, server):
        self.redis = server.client
        self.queue = rq.Queue("q", connection=self.redis)
        defer_rq(self.queue)
        defer_rq(self.redis)

    def send(self, value, queue="q"):
        return rq.Queue(queue, connection=self.redis).enqueue("jobs.quick", value).id

    def ids(self):
        return self.queue.job_ids

    def sent(self):
        return [job.args[0] for job in self.queue.jobs]

    def break_queue(self, name):
        self.redis.set(rq.Queue(name, connection=self.redis).key, "not a list")


PRODUCERS = {"celery": CeleryProducer, "rq": RQProducer}

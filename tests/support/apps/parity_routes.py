"""The parity tasks, on the kinds of queue and exchange that RabbitMQ has. The setting `site_queue_type` picks."""

from celery_site import app
from kombu import Exchange, Queue
from kombu.common import Broadcast
from observed import ran
from parity_tasks import task

topics, dead = Exchange("topics", "topic"), Exchange("dead", "fanout")
kind = {"x-queue-type": app.conf.site_queue_type}
app.conf.task_queues = [
    Queue("q", topics, "q.#", queue_arguments={**kind, "x-dead-letter-exchange": "dead"}),
    Queue("dead", dead),
    Queue("ranked", topics, "ranked", max_priority=9),
    Broadcast("everyone"),
]


@task()
def routed(self, case, times=0, countdown=None):
    route = self.request.delivery_info
    delayed = route["exchange"].startswith("celery_delayed")
    if ran(case, "delayed by RabbitMQ" if delayed else [route["exchange"], route["routing_key"]]) <= times:
        raise self.retry(countdown=countdown)
    return case


@task()
def in_order(self, name):
    ran("order", name)

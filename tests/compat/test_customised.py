"""Projects with their own serializers, routes, exchanges and classes."""

from support.looking import failed, only_celery, only_rq
from support.waiting import until

CELERY_PARTS = """
    import pickle
    from celery import Task
    from kombu import Exchange, Queue, serialization
    from celery_site import app
    from jobs import flag, note

    serialization.register(
        "backwards", lambda value: pickle.dumps(value)[::-1], lambda data: pickle.loads(data[::-1]),
        content_type="application/x-backwards", content_encoding="binary",
    )
    billing, news = Exchange("billing", "direct"), Exchange("news", "topic")

    def router(name, args, kwargs, options, task=None, **_):
        if args and args[0] == "by-router":
            return {"queue": "cards"}

    app.conf.update(
        task_serializer="backwards", result_serializer="backwards", accept_content=["backwards", "json"],
        task_default_queue="q",
        task_queues=[Queue("q"), Queue("cards", billing, "card"), Queue("sport", news, "sport.#")],
        task_routes=[router, {"parts.charge": {"queue": "cards"}}],
    )

    class Audited(Task):
        def __call__(self, *args, **kwargs):
            note("audit", args[0])
            return super().__call__(*args, **kwargs)

    @app.task(base=Audited)
    def charge(tag, amounts): return amounts | {3}

    @app.task(bind=True)
    def twice(self, tag):
        note("start", tag, retries=self.request.retries)
        if not self.request.retries:
            raise self.retry(countdown=0.1)
"""
CELERY_PRODUCER = """
from celery_site import app
from parts import charge, twice

twice.delay("by-router")
twice.apply_async(["direct"], exchange="billing", routing_key="card")
twice.apply_async(["topic"], queue="sport", routing_key="sport.cricket.test")
assert charge.apply_async(["by-name", {1, 2}], countdown=0.1).get(60) == {1, 2, 3}
"""
RQ_PARTS = """
    import json
    import rq
    from jobs import note

    class Backwards:
        dumps = staticmethod(lambda value: json.dumps(value).encode()[::-1])
        loads = staticmethod(lambda data: json.loads(data[::-1]))

    class Job(rq.job.Job):
        def _execute(self):
            note("job", self.args[0])
            return super()._execute()

    class Queue(rq.Queue):
        job_class = Job

    class Worker(rq.Worker):
        def perform_job(self, job, queue, *args, **kwargs):
            note("worker", f"{type(job).__module__} {type(queue).__module__}")
            return super().perform_job(job, queue, *args, **kwargs)

        def handle_job_success(self, job, *args, **kwargs):
            super().handle_job_success(job, *args, **kwargs)
            note("saved", job.args[0])
"""
RQ_PRODUCER = """
import os, time, redis, parts

queue = parts.Queue("q", redis.from_url(os.environ["SITE_REDIS_URL"]), serializer=parts.Backwards)
job = queue.enqueue("jobs.quick", "second", depends_on=queue.enqueue("jobs.quick", "first"))
queue.enqueue("jobs.flaky", "f")
while job.return_value(refresh=True) != "second":
    time.sleep(0.05)
"""


def produce(site, source):
    answer = site.run("python", "-c", source)
    assert answer.returncode == 0, answer.stderr


@only_celery
def test_celery_serializers_routes_exchanges_and_task_classes(site):
    site.celery_conf = {"result_backend": site.url}
    site.add_module("parts", CELERY_PARTS)
    site.configure(queues=["cards", "sport"], max_processes=2)
    site.start()
    produce(site, CELERY_PRODUCER)
    until(lambda: len(site.events("start")) == 6)
    runs = sorted((event["tag"], event["retries"]) for event in site.events("start"))
    assert runs == [(tag, retries) for tag in ("by-router", "direct", "topic") for retries in (0, 1)]
    assert (site.tags("audit"), failed(site)) == (["by-name"], [])


@only_rq
def test_rq_serializers_and_job_queue_and_worker_classes(site):
    site.add_module("parts", RQ_PARTS)
    classes = {f"{kind}_class": f"parts.{kind.title()}" for kind in ("job", "queue", "worker")}
    site.configure(connection={"serializer": "parts.Backwards", **classes}, max_processes=1)
    site.start()
    produce(site, RQ_PRODUCER)
    [failure] = until(lambda: failed(site))
    site.raise_flag("fixed")
    assert site.run("watchbill", "failed", "retry", failure.id).returncode == 0
    until(lambda: sorted(site.tags("saved")) == ["f", "first", "second"])
    assert (failure.job, sorted(site.tags("job"))) == ("jobs.flaky", ["f", "f", "first", "second"])
    assert site.tags("worker") == ["parts parts"] * 4

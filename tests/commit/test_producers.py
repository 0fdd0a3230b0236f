"""Each framework's other ways to dispatch."""

import contextvars
from datetime import UTC, datetime, timedelta

import pytest
import rq
from celery import Celery, signals
from rq.group import Group
from support.databases import rolled_back

from watchbill import DispatchError
from watchbill.core.redis.private_server import RedisServer

pytestmark = pytest.mark.parametrize("kind", ["session"])
on_celery = pytest.mark.parametrize("framework", ["celery"])
on_rq = pytest.mark.parametrize("framework", ["rq"])


@on_celery
def test_a_message_is_the_same_as_one_sent_at_once(producer, db):
    options = {"eta": datetime(2099, 1, 1, tzinfo=UTC), "headers": {"tenant": "a"}, "task_id": "same"}
    options["link"] = producer.app.signature("jobs.quick", ["next"])
    producer.app.send_task("jobs.quick", [datetime(2020, 1, 1)], **options)
    with db.transaction():
        producer.app.send_task("jobs.quick", [datetime(2020, 1, 1)], **options)
    at_once, deferred = producer.messages()
    for message in (at_once, deferred):
        del message["properties"]["delivery_tag"]
    assert deferred == at_once


@on_celery
def test_publish_signals_fire_on_commit_in_the_callers_context(producer, db):
    tenant, seen = contextvars.ContextVar("tenant"), []
    signals.before_task_publish.connect(lambda **_: seen.append(tenant.get()), weak=False)
    with db.transaction():
        tenant.set("at the call")
        producer.send("job")
        tenant.set("at the commit")
        assert seen == []
    assert seen == ["at the call"]


@on_celery
def test_eager_tasks_run_at_the_call(producer, db):
    producer.app.conf.task_always_eager = True

    @producer.app.task
    def double(number):
        return number * 2

    with db.transaction():
        assert (double.s(1) | double.s()).delay().get() == 4


@on_celery
def test_another_app_and_another_broker(producer, db, server, tmp_path):
    with db.transaction():
        Celery(broker=server.url, set_as_current=False).send_task("jobs.quick", ["not installed"], queue="q")
        assert producer.sent() == ["not installed"]
    with RedisServer(tmp_path / "second") as second:
        with db.transaction(), producer.app.connection_for_write(second.url) as connection:
            producer.app.send_task("jobs.quick", ["elsewhere"], connection=connection)
            assert second.client.llen("q") == 0
        assert second.client.llen("q") == 1


def test_a_broker_that_is_gone_is_reported_for_every_job(producer, db, tmp_path):
    with RedisServer(tmp_path / "doomed") as doomed:
        producer = type(producer)(doomed)
        if hasattr(producer, "app"):
            producer.app.conf.broker_transport_options = {"max_retries": 0}
        with pytest.raises(DispatchError) as failure, db.transaction():
            ids = [producer.send(1), producer.send(2)]
            doomed.stop()
    assert failure.value.job_ids == ids


@on_rq
def test_scheduled_jobs(producer, db):
    queue, due = producer.queue, datetime(2099, 1, 1, tzinfo=UTC)
    with rolled_back(db.transaction()):
        queue.enqueue_in(timedelta(hours=1), "jobs.quick")
    with db.transaction():
        jobs = [queue.enqueue_in(timedelta(hours=1), "jobs.quick"), queue.enqueue_at(due, "jobs.quick")]
        assert producer.redis.dbsize() == 0
    assert queue.scheduled_job_registry.get_job_ids() == [job.id for job in jobs]
    assert queue.scheduled_job_registry.get_scheduled_time(jobs[1]) == due


@on_rq
def test_many_jobs_with_dependencies_and_a_group(producer, db):
    queue, data = producer.queue, producer.queue.prepare_data
    with db.transaction():
        first = queue.enqueue("jobs.quick", "first")
        second = queue.enqueue("jobs.quick", "second", depends_on=first)
        many = queue.enqueue_many(
            [data("jobs.quick", ["a"]), data("jobs.quick", ["b"], at_front=True), data("jobs.quick", depends_on=first)]
        )
        group = Group.create(producer.redis)
        (member,) = group.enqueue_many(queue, [data("jobs.quick", ["member"])])
        assert group.get_jobs() == []
        with pytest.raises(ValueError, match="more than once"):
            queue.enqueue_many([data("jobs.quick", job_id="same")] * 2)
    assert producer.sent() == ["b", "first", "a", "member"]
    assert set(first.dependent_ids) == {second.id, many[2].id}
    assert second.get_status() == many[2].get_status() == "deferred"
    assert group.get_jobs() == [member]


@on_rq
def test_a_job_is_not_sent_without_the_one_that_it_depends_on(producer, db):
    with pytest.raises(DispatchError) as failure, db.transaction() as handle:
        with rolled_back(db.savepoint(handle)):
            parent = producer.queue.enqueue("jobs.quick", "parent")
        child = producer.queue.enqueue("jobs.quick", "child", depends_on=parent)
    assert (failure.value.job_ids, producer.sent()) == ([child.id], [])


@on_rq
def test_a_job_given_a_pipeline_waits_too(producer, db):
    with db.transaction():
        with producer.redis.pipeline() as pipeline:
            producer.queue.enqueue("jobs.quick", "piped", pipeline=pipeline)
            pipeline.execute()
        assert producer.sent() == []
    assert producer.sent() == ["piped"]


@on_rq
def test_a_synchronous_queue_and_another_redis_do_not_wait(producer, db, tmp_path):
    with RedisServer(tmp_path / "second") as second, db.transaction():
        assert rq.Queue(connection=producer.redis, is_async=False).enqueue(abs, -1).return_value() == 1
        elsewhere = rq.Queue(connection=second.client)
        elsewhere.enqueue("jobs.quick")
        assert elsewhere.count == 1

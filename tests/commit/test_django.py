import pytest
from support.databases import rolled_back

from watchbill.adapters.rq.after_commit import defer_rq

pytestmark = pytest.mark.parametrize("kind", ["django"])


def test_jobs_keep_their_place_among_hooks_and_survive_one_that_raises(producer, db):
    from django.db import transaction

    with pytest.raises(ZeroDivisionError), db.transaction():
        producer.send("first")
        transaction.on_commit(lambda: producer.send("hook"))
        transaction.on_commit(lambda: 1 / 0)
        producer.send("last")
    assert producer.sent() == ["first", "hook", "last"]


def test_a_savepoint_made_by_hand_drops_its_jobs(producer, db):
    from django.db import transaction

    with db.transaction():
        producer.send("before")
        savepoint = transaction.savepoint()
        producer.send("dropped")
        transaction.savepoint_rollback(savepoint)
        producer.send("after")
    assert producer.sent() == ["before", "after"]


def test_with_autocommit_off_jobs_go_at_once(producer, db):
    from django.db import transaction

    transaction.set_autocommit(False)
    with db.transaction():
        producer.send("at once")
        assert producer.sent() == ["at once"]


def test_djangos_test_helper_sends_them(producer, db):
    from django.test import TestCase

    with db.transaction():
        with TestCase.captureOnCommitCallbacks(execute=True):
            producer.send("captured")
        assert producer.sent() == ["captured"]
    assert producer.sent() == ["captured"]


@pytest.mark.parametrize("mode", ["on_db_commit", "auto", "request_finished"])
def test_django_rq_returns_the_job_in_every_commit_mode(db, server, mode):
    from django.conf import settings

    settings.RQ_QUEUES, settings.RQ = {"default": {"URL": server.url}}, {"COMMIT_MODE": mode}
    defer_rq(None)
    import django_rq

    with rolled_back(db.transaction()):
        django_rq.enqueue("jobs.quick", "dropped")
    with db.transaction():
        job = django_rq.enqueue("jobs.quick", "kept")
        assert django_rq.get_queue().count == 0
    assert django_rq.get_queue().job_ids == [job.id]

"""What holds for every producer in every kind of transaction."""

import gc
import threading

import pytest
from support.databases import rolled_back

from watchbill import DispatchError


def test_jobs_are_sent_on_commit_in_order_with_the_ids_that_the_caller_got(producer, db):
    with db.transaction():
        ids = [producer.send(number) for number in range(5)]
        assert producer.sent() == []
    assert producer.sent() == [0, 1, 2, 3, 4]
    assert producer.ids() == ids
    producer.send("outside")
    assert producer.sent()[5:] == ["outside"]


def test_a_rollback_drops_them_and_leaves_nothing_in_redis(producer, db, caplog):
    caplog.set_level("INFO", "watchbill")
    with rolled_back(db.transaction()):
        dropped = producer.send("dropped")
    gc.collect()
    assert f"[{dropped}] was dropped" in caplog.text
    assert producer.redis.dbsize() == 0
    with db.transaction():
        producer.send("next")
    assert producer.sent() == ["next"]


def test_a_savepoint_takes_only_its_own_jobs_with_it(producer, db):
    with db.transaction() as handle:
        producer.send("before")
        with rolled_back(db.savepoint(handle)):
            db.insert(handle, "row")
            producer.send("dropped")
            with db.savepoint(handle):
                producer.send("released, then dropped")
        with db.savepoint(handle):
            producer.send("released")
        producer.send("after")
        assert producer.sent() == []
    assert producer.sent() == ["before", "released", "after"]


def test_a_job_waits_for_every_open_database(producer, db):
    with db.transaction("default"):
        with db.transaction("other"):
            producer.send("both")
        with rolled_back(db.transaction("other")):
            producer.send("inner rolled back")
        assert producer.sent() == []
    with rolled_back(db.transaction("default")), db.transaction("other"):
        producer.send("outer rolled back")
    assert producer.sent() == ["both"]


def test_arguments_are_read_at_the_call(producer, db):
    with db.transaction():
        value = {"items": [1]}
        producer.send(value)
        value["items"].append(2)
    assert producer.sent() == [{"items": [1]}]


def test_arguments_that_cannot_be_sent_raise_inside_the_transaction(producer, db):
    with db.transaction(), pytest.raises(Exception, match=r"serializable|pickle"):
        producer.send(threading.Lock())


def test_another_thread_does_not_wait(producer, db):
    with rolled_back(db.transaction()):
        thread = threading.Thread(target=producer.send, args=["other thread"])
        thread.start()
        thread.join()
    assert producer.sent() == ["other thread"]


def test_a_send_that_fails_is_loud_and_the_rest_go(producer, db, caplog):
    producer.break_queue("broken")
    with pytest.raises(DispatchError, match="committed, but 1 of its jobs") as failure, db.transaction():
        producer.send("first")
        lost = producer.send("secret", queue="broken")
        producer.send("last")
    assert failure.value.job_ids == [lost]
    assert lost in caplog.text
    assert "secret" not in caplog.text + str(failure.value)
    with db.transaction():
        producer.send("next transaction")
    assert producer.sent() == ["first", "last", "next transaction"]

"""A message that comes again is dropped, and no other."""

import json
import random
import time
from base64 import b64decode

import pytest
from amqp import Message
from kombu import Queue
from redis import RedisError
from support.trouble import full
from support.waiting import until

from watchbill.adapters.celery.transports.amqp.envelope import fingerprint
from watchbill.core.ledger.inbox import Entry, Inbox
from watchbill.core.transfer import receipts


def publish(bench, *ids, **headers):
    """The same id gives the same bytes, as a producer that reuses ids and has no stamp would."""
    with bench.rabbit.connect() as connection:
        channel = connection.channel()
        for id in ids:
            message = Message(b"[]", application_headers={"task": "jobs.quick", "id": id, **headers})
            channel.basic_publish_confirm(message, "", "q")


def inbox(bench):
    return bench.listed()


def mark_redelivered(bench, queue, count):
    with bench.taker(queue) as stock:
        stock.receive(count)
    until(lambda: bench.rabbit.depth("q") == count)


@pytest.fixture(params=["classic", "quorum"])
def queue(request, rabbit):
    made = Queue("q", queue_arguments={"x-queue-type": request.param})
    with rabbit.connect() as connection:
        made(connection.channel()).declare()
    return made


def test_redeliveries_are_dropped_only_if_they_were_stored(bench, queue):
    with bench.taker(queue) as other_host:
        publish(bench, "stored", "stored")
        with bench.taker(queue) as crashed:
            crashed.store(2)
        publish(bench, "never stored")
        publish(bench, "stored", retries=1)
        until(lambda: bench.rabbit.depth("q") == 4)
        mark_redelivered(bench, queue, 4)
        assert other_host.store(4) == 2
        other_host.acknowledge()
    assert (sorted(inbox(bench)), bench.rabbit.depth("q")) == (["never stored", *["stored"] * 3], 0)


def test_a_second_message_with_the_same_bytes_runs_even_if_a_stock_worker_put_it_back(bench, queue, monkeypatch):
    monkeypatch.setattr(receipts, "_ON_THE_WAY", 0)
    with bench.taker(queue) as taker:
        for put_back in (False, False, True):
            taker.receipts.add([])  # as an idle sidecar does several times a second
            publish(bench, "twin")
            if put_back:
                mark_redelivered(bench, queue, 1)
            assert taker.store(1) == 0
            taker.acknowledge()
    assert inbox(bench) == ["twin"] * 3


def test_a_broker_that_forgot_an_acknowledgement_repeats_nothing(bench, queue):
    with bench.taker(queue) as before:
        publish(bench, "job")
        before.store(1)
        before.acknowledge()
    publish(bench, "job")
    mark_redelivered(bench, queue, 1)
    with bench.taker(queue) as after:
        assert after.store(1) == 1


@pytest.mark.parametrize("before", ["nothing", "put back", "stored"])
def test_a_host_that_stalls_before_its_write_does_not_double_the_redelivery(bench, queue, before):
    """After a restart, a classic queue marks its whole backlog as if it had been put back."""
    publish(bench, "job")
    if before == "put back":
        mark_redelivered(bench, queue, 1)
    if before == "stored":
        with bench.taker(queue) as first:
            first.store(1)
    with bench.taker(queue) as stalled:
        stalled.receive(1)
    with bench.taker(queue) as other_host:
        other_host.store(1)
        other_host.acknowledge()
    assert (stalled.receipts.write([]).copies, inbox(bench)) == (1, ["job"])


def test_a_backlog_that_stands_still_is_left_alone_so_that_rabbitmq_writes_it_to_disk(bench):
    bench.site.send_many("quick", [("job",)] * 3)
    with bench.taker() as taker:
        taker.store(1)
        taker.acknowledge()
        until(lambda: taker.receiver.allow("q", 0) - time.monotonic() > 2)
        assert taker.receiver.waiting("q") == 2


def test_a_write_is_safe_to_repeat_and_a_full_store_refuses_it(bench):
    def write(batch):
        return Inbox(bench.ledger).store("r", batch, None, [Entry("q", b"receipt", b"{}", "new")], ["q"]).lengths

    assert [write(1), write(1), write(2)] == [{"q": 1}, {"q": 1}, {"q": 2}]
    with full(bench.site.server), pytest.raises(RedisError, match="maxmemory"):
        write(3)


def test_a_write_that_fails_halfway_loses_and_doubles_nothing_when_it_is_repeated(bench):
    entries = [Entry(queue, b"receipt%d" % n, b"{}", "new") for n, queue in enumerate(["q", "broken", "q"])]
    [broken], inbox = bench.ledger.transport.lists("broken"), Inbox(bench.ledger)
    bench.redis.set(broken, "not a list")
    for _ in range(2):
        with pytest.raises(RedisError, match="WRONGTYPE"):
            inbox.store("r", 1, None, entries, [])
    assert inbox.queues() == ["q"]
    bench.redis.delete(broken)
    assert inbox.store("r", 1, None, entries, ["q", "broken"]).lengths == {"q": 2, "broken": 1}


def test_messages_of_any_size_arrive_whole_and_in_order(bench):
    sizes = [0, 1, 16_000, 16_384, 131_064, 131_065, 2_000_000, *range(100, 140)]
    bodies = [random.Random(size).randbytes(size) for size in sizes]
    with bench.rabbit.connect() as connection:
        channel = connection.channel()
        channel.queue_declare("q", durable=True, auto_delete=False)
        for body in bodies:
            channel.basic_publish_confirm(Message(body), "", "q")
    bench.take_all()
    assert [b64decode(json.loads(item)["body"]) for item in bench.redis.lrange(bench.key, 0, -1)[::-1]] == bodies


def test_a_fingerprint_is_what_other_hosts_have_stored():
    headers = {"task": "jobs.quick", "id": "a", "x-delivery-count": 2}
    assert (
        fingerprint(Message(b"[]", application_headers=headers, priority=3)).hex() == "bbb32792fdb446d7d1d83f5fb7654093"
    )


def test_receipts_are_bounded(bench):
    key, now = f"{bench.ledger.prefix}receipts:q", bench.ledger.now()
    bench.redis.zadd(key, {"open": now + 9999, "recent": now, **{str(n): now - 100 - n for n in range(6000)}})
    Inbox(bench.ledger).store("r", 1, None, [Entry("q", b"new", b"{}", "new")], [])
    assert (bench.redis.zcard(key), bench.redis.ttl(key) > 0) == (5003, True)
    assert None not in bench.redis.zmscore(key, ["open", "recent", "new", "0"])

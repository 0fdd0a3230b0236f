"""A message leaves the outbox only when RabbitMQ has it, or for the failed list."""

import struct

import pytest
from kombu import Exchange, Queue
from support.waiting import until

from watchbill.adapters.celery.transports.amqp.capture import captured
from watchbill.core.ledger import Filter
from watchbill.core.ledger.inbox import Inbox
from watchbill.core.ledger.outbox import Outbox
from watchbill.core.transfer.sending import flush


@pytest.fixture
def follow(bench):
    """Add to the outbox what Celery would publish."""
    with bench.rabbit.connect() as connection:

        def add(id, **options):
            options = {"routing_key": "q", "headers": {"task": "jobs.quick", "id": id}, **options}
            bench.lease.follow("none", 1, "", captured(connection.Producer(), ([],), options))

        yield add


def test_a_message_that_is_sent_twice_is_stored_once(bench, follow):
    follow("job", declare=[Queue("q")])
    follow("job", declare=[Queue("q")])
    sender, outcomes = bench.ledger.broker.sender(), {}
    sender.send(Outbox(bench.ledger).take(0), outcomes)  # and its process dies before it removes them
    sender.close()
    assert (list(outcomes.values()), flush(bench.failed), bench.rabbit.depth("q")) == ([None, None], 0, 4)
    assert bench.listed() == ["job", "job"]


def test_what_rabbitmq_will_not_take_is_kept_and_holds_up_nothing(bench, follow):
    full = Queue("full", queue_arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    follow("first", declare=[Queue("q")])
    follow("no exchange", exchange="absent")
    follow("no queue", routing_key="absent")
    follow("other arguments", declare=[Queue("q", max_priority=3)])
    follow("not a job", exchange="absent", headers={})
    for id in ("fits", "does not fit"):
        follow(id, routing_key="full", declare=[full])
    follow("last", declare=[Queue("q")])
    outbox = Outbox(bench.ledger)
    assert flush(bench.failed, patience=1.5) >= 1
    while outbox.size() > 1:  # a slow machine
        flush(bench.failed, patience=1.5)
    failed = {job.id: job.error for job in bench.failed.matching(Filter())}
    assert failed.keys() == {"no exchange", "no queue"}
    assert ("no exchange 'absent'" in failed["no exchange"], "queue absent" in failed["no queue"]) == (True, True)
    assert bench.ledger.broker.purge("full") == 1
    assert (bench.listed(), bench.rabbit.depth("full")) == (["first", "other arguments", "last"], 1)


def test_a_message_that_one_queue_of_an_exchange_refuses_reaches_each_once(bench, follow):
    both = Exchange("both", "fanout")
    queues = [Queue("q", both), Queue("full", both, max_length=1, queue_arguments={"x-overflow": "reject-publish"})]
    follow("filler", routing_key="full", declare=queues)
    follow("job", exchange="both", declare=queues)
    until(lambda: flush(bench.failed, patience=0.5) == 1 and bench.rabbit.depth("q") >= 2)
    assert bench.ledger.broker.purge("full") == 1
    assert (flush(bench.failed), bench.rabbit.depth("full"), bench.listed()) == (0, 1, ["job"])


def test_a_message_that_amqp_cannot_carry_fails_for_its_sender(follow):
    with pytest.raises(struct.error):
        follow("job", routing_key="q" * 256)


def test_a_job_comes_back_from_the_inbox_as_it_was_sent(bench):
    bench.site.send("quick", "é", priority=4, compression="gzip", serializer="pickle", headers={"odd": [b"\xff", 1.5]})
    with bench.rabbit.connect() as connection:
        sent = connection.channel().basic_get("q")
    with bench.taker() as taker:
        taker.store(1)
        taker.acknowledge()
    assert (Inbox(bench.ledger).give_back("q"), flush(bench.failed)) == (1, 0)
    with bench.rabbit.connect() as connection:
        back = connection.channel().basic_get("q")
    assert back.headers.pop("watchbill_outbox_id")
    assert (back.body, back.properties) == (sent.body, sent.properties)

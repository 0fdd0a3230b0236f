"""Putting Celery's events together, whatever their order, and noticing new jobs in RQ's registries."""

import pytest

from watchbill.adapters.celery.event_settings import EventSettings
from watchbill.adapters.celery.events.attempts import SILENT, Attempts
from watchbill.adapters.rq.queues import registries


def hear(*events):
    """Each event is its type and any more fields; one comes each second."""
    attempts, ends = Attempts(), []
    for at, (kind, fields) in enumerate((each if isinstance(each, tuple) else (each, {}) for each in events), 1):
        event = {"type": kind, "hostname": "w", "uuid": "a", "name": "charge", "timestamp": at, **fields}
        ends += attempts.hear(event, at)
    return attempts, [(end.attempt.info.name, end.attempt.info.retries, end.outcome, end.reason) for end in ends]


BEGUN = ("task-received", "task-started")
IDLE = ("worker-heartbeat", {"active": 0})


@pytest.mark.parametrize(
    ("events", "ends"),
    [
        (
            [*BEGUN, ("task-received", {"retries": 1}), "task-started", "task-retried", "task-succeeded"],
            [("charge", 0, "retried", ""), ("charge", 1, "done", "")],
        ),
        ([*BEGUN, "task-rejected", "task-failed"], [("charge", 0, "failed", "")]),
        ([*BEGUN, ("task-rejected", {"requeue": True})], [("charge", 0, "retried", "")]),
        (["task-received", *BEGUN, "task-succeeded"], [("charge", 0, "done", "")]),
        ([*BEGUN, ("task-failed", {"exception": "WorkerLostError('9')"})], [("charge", 0, "failed", "crashed")]),
        (["task-succeeded"], [("unknown", 0, "done", "")]),
        ([*BEGUN, "worker-offline"], [("charge", 0, "dropped", "unseen")]),
        ([*BEGUN, *[IDLE] * 4], [("charge", 0, "done", "unseen")]),
        ([*BEGUN, "worker-online", *[IDLE] * 4], [("charge", 0, "dropped", "unseen")]),
        ([*BEGUN, IDLE, "task-succeeded", *[IDLE] * 4], [("charge", 0, "done", "")]),
    ],
)
def test_each_attempt_ends_once(events, ends):
    attempts, heard = hear(*events)
    assert (heard, attempts.running()) == (ends, [])


def test_a_job_whose_end_may_have_been_lost_is_not_taken_for_done():
    attempts, _ = hear(*BEGUN, IDLE)
    attempts.interrupted()
    [end] = attempts.hear({"type": "worker-heartbeat", "hostname": "w", "active": 0}, 9)
    assert (end.outcome, end.reason) == ("dropped", "unseen")


def test_a_silent_workers_job_is_unknown_until_it_says_more():
    attempts, _ = hear(*BEGUN, ("worker-heartbeat", {"active": 1}))
    assert (attempts.of_silent_workers(SILENT), len(attempts.running())) == ([], 1)
    assert [end.reason for end in attempts.of_silent_workers(SILENT + 4)] == ["unseen"]
    [end] = attempts.hear({"type": "task-succeeded", "hostname": "w", "uuid": "a", "runtime": 200}, 200)
    assert (end.attempt.info.name, end.runtime_s) == ("charge", 200)


@pytest.mark.parametrize(
    ("job", "served", "queue"),
    [
        ("mail.send", {"other"}, "other"),
        ("mail.send", {"celery", "mail"}, "mail"),
        ("charge", {"celery", "mail"}, "celery"),
        ("charge", {"celery", "mail", "urgent"}, None),
        ("mail.send", {"celery", "urgent"}, None),
    ],
)
def test_a_jobs_queue_comes_from_its_worker_and_its_route_or_is_unknown(job, served, queue):
    assert EventSettings(routes={"mail.*": "mail"}, default_queue="celery").queue_of(job, served) == queue


def test_every_job_that_enters_a_registry_is_noticed_once_whatever_its_lifetime(server, monkeypatch):
    monkeypatch.setattr(registries, "_PAGE", 50)
    redis, registry, noticed, added = server.client, registries.Registry(server.client, "r"), [], []
    for now in range(1000, 1100):
        jobs = {f"{now}-{n}".encode(): now + 500 for n in range(20) if now < 1030}
        jobs |= {b"short": now + 7, b"kept": float("inf")} if now == 1020 else {}
        if jobs:
            redis.zadd("r", jobs)
        added += jobs
        redis.zrem("r", f"{now - 25}-0")
        for id in (new := registry.new(now)):
            registry.learn(id, now)
        noticed += new
    assert (sorted(noticed), registry.behind) == (sorted(added), False)

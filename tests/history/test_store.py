"""What the history keeps, for how long, and in how many bytes."""

import json
import time
import uuid

import pytest
from support.waiting import until

from watchbill.core.history import History
from watchbill.core.job import JobRun
from watchbill.core.metrics import Metrics, Recorder, totals

pytestmark = pytest.mark.parametrize("framework", ["rq"])


def run(id, outcome="done", job="shop.charge", **more):
    return JobRun("main", "q", job, id, outcome, 0.01, 0.2, **more)


def ordinary(number, outcome="done"):
    arguments = f'order_id={number}, email="customer{number}@example.com", amount=19.99, currency="EUR"'
    times = dict.fromkeys(("sent_at", "due_at", "started_at"), time.time())
    return run(str(uuid.uuid4()), outcome, arguments=arguments, host="worker-7f9c6d-x2k4p", **times)


def record(project, runs):
    recorder = Recorder(project.store, project.config)
    for number, one in enumerate(runs):
        recorder.add(one)
        if number % 1000 == 0:
            until(recorder.flush)
    until(recorder.flush)
    return History(project.store, project.config)


def stored_bytes(redis):
    return sum(redis.memory_usage(key, samples=0) for key in redis.scan_iter("watchbill:history:*", 1000))


def configured(site, history=""):
    site.configure(f"[history]\n{history}")
    return site.project()


def test_a_sixty_fourth_of_the_default_bound_holds_a_sixty_fourth_of_100_000_jobs_twice_over(site):
    runs = [ordinary(number) for number in range(6000)]
    kept = [entry.id for entry in record(configured(site, "max_mb = 1"), runs).latest()]
    assert 2 * 100_000 / 64 < len(kept) < len(runs)
    assert kept == [each.id for each in runs[::-1][: len(kept)]]
    assert 0.8 * 2**20 < stored_bytes(site.redis) <= 2**20


@pytest.mark.parametrize("limit", ["max_mb", "maxmemory"])
def test_the_oldest_successes_go_first_and_a_job_keeps_all_its_attempts(site, limit):
    site.redis.config_set("maxmemory", "4mb" if limit == "maxmemory" else 0)
    project = configured(site, "max_mb = 0.2" if limit == "max_mb" else "")
    eventful = [run("broken", "failed"), run("mended", "failed"), run("mended")]
    history = record(project, [run("first"), *eventful, *map(ordinary, range(2000)), run("last")])
    assert [entry.id for entry in history.latest() if not entry.arguments] == ["last", "mended", "mended", "broken"]
    assert history.states([entry for entry in history.latest() if entry.outcome == "failed"]) == ["done", "failed"]
    assert history.reach("notable") < history.reach("successes")
    assert "for jobs that did not succeed at once" in history.reach_in_words()
    assert stored_bytes(site.redis) <= 0.2 * 2**20


def test_a_flood_of_failures_stays_within_the_bound_and_leaves_the_latest_successes(site):
    failures = (ordinary(number, "failed") for number in range(3000))
    history = record(configured(site, "max_mb = 0.3"), [run("early", "failed"), run("fine"), *failures])
    assert [entry.id for entry in history.latest() if not entry.arguments] == ["fine"]
    assert 0.2 * 2**20 < stored_bytes(site.redis) <= 0.3 * 2**20


def test_entries_past_the_retention_are_not_read_and_every_key_expires(site):
    history = record(configured(site, 'retention = "1h"'), [run("old", ended_ago=3700), run("new", "failed")])
    assert [entry.id for entry in history.latest()] == ["new"]
    assert {0 < site.redis.ttl(key) <= 3600 for key in site.redis.scan_iter("watchbill:history:*")} == {True}


def test_it_can_be_switched_off_and_the_metrics_go_on(site):
    project = configured(site, "max_mb = 0")
    assert "off" in record(project, [run("a"), run("b", "failed")]).reach_in_words()
    assert (site.redis.keys("watchbill:history*"), Metrics(project).throughput_for_queue("q")) == ([], 2)


def test_it_goes_in_the_call_that_stores_the_metrics_and_any_text_comes_back(site):
    project, odd = configured(site), 'a\t"b"\n\\ \u2028\0 é😀'
    record(project, [run("warm")])
    site.redis.config_resetstat()
    recorder = Recorder(project.store, project.config)
    recorder.add(run(odd, job=odd, arguments=odd + "\udc80", tags=(odd,)))
    assert recorder.flush()
    assert site.redis.info("commandstats")["cmdstat_evalsha"]["calls"] == 1
    [entry] = History(project.store, project.config).latest([odd.upper()])
    assert (entry.id, entry.job, entry.tags, entry.arguments) == (odd, odd, [odd], odd + "?")


def test_a_decision_that_is_written_after_the_rerun_does_not_undo_it(site):
    runs = [run("a", "failed"), run("a"), run("a", "retried", attempt=0, ended_ago=1)]
    history = record(configured(site), [*runs, run("b", "failed"), run("b", "retried", attempt=0)])
    entries = list(history.latest())
    assert set(zip((entry.id for entry in entries), history.states(entries), strict=True)) == {
        ("a", "done"),
        ("b", "waiting"),
    }
    assert Metrics(site.project()).throughput_for_queue("q") == 3


def test_the_lists_of_the_first_release_are_read_beside_it(site):
    project = configured(site)
    row = {"at": time.time() - 5, "connection": "main", "queue": "q", "job": "j", "id": "old", "tags": ["vip"]}
    for name in ("recent", "tagged:vip"):
        text = json.dumps({**row, "outcome": "done", "runtime_s": 1, "wait_s": None, "attempt": 1})
        site.redis.lpush(f"watchbill:metrics:{name}", text)
    metrics = Metrics(project)
    record(project, [run("unwatched", tags=("vip",))])
    metrics.monitor_tag(" vip ")
    record(project, [run("new", tags=("vip",))])
    assert [each.id for each in metrics.recent()] == ["new", "unwatched", "old"]
    assert [each.id for each in metrics.tagged("vip")] == ["new", "old"]
    assert site.redis.llen("watchbill:metrics:recent") == 1


def test_totals_only_grow_and_classes_past_the_bound_are_summed(site, monkeypatch):
    monkeypatch.setattr(totals, "MAX_CLASSES", 2)
    project = configured(site)
    for _ in range(2):
        record(project, [*(run("id", job=job) for job in "abcd"), run("id", "failed", job="a")])
    found = totals.read_totals(project.store)
    assert {name[2]: each.attempts["done"] for name, each in found.items()} == {"a": 2, "b": 2, "(other)": 4}
    first = found["main", "q", "a"]
    assert (first.attempts["failed"], first.at_most[:2], first.at_most[-1]) == (2, [0, 4], 4)
    assert first.runtime_s == pytest.approx(0.04)

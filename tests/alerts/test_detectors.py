import json

import pytest
from support.alerting import queue

from watchbill.alerts.checker.check import check
from watchbill.alerts.detect import detect
from watchbill.alerts.incidents.mutes import Mutes
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.incidents.store import IncidentStore
from watchbill.alerts.overview import overview
from watchbill.core.errors import WatchbillError
from watchbill.core.job import JobInfo, JobRun
from watchbill.core.ledger.failed import Failure
from watchbill.core.metrics import Metrics, Point, Recorder
from watchbill.core.status import Status

SLACK = '[alerts.slack]\nwebhook_url = "http://127.0.0.1:9/unused"\n'


class Bench:
    """Checks of made-up statuses against a real store. Times are seconds from now."""

    def __init__(self, site, text=""):
        site.configure(f"{text}\n{SLACK}")
        self.project = site.project()
        self.now = self.project.store.now()

    def status(self, at, *queues):
        return Status(at=self.now + at, queues=list(queues))

    def firing(self, at, *queues):
        return overview(self.project, self.status(at, *queues)).alerts

    def check(self, at, *queues):
        routes = Routes(self.project.config.alerts)
        outcome = check(self.project, IncidentStore(self.project.store), routes, self.status(at, *queues), [])
        return [
            (notification.event, *(alert.kind for alert in notification.alerts))
            for notification in outcome.notifications
        ]

    def fail(self, id, reason):
        self.project.redis("main").hset(f"rq:job:{id}", "status", "failed")
        failure = Failure(reason, "Lost", "", key="charge:4242")
        self.project.failed("main").add("q", "rq:queue:q", id.encode(), JobInfo(id, "charge"), failure)


def test_a_rule_fires_only_after_holding_without_a_break(site):
    bench = Bench(site, '[[alerts.rules]]\nname = "deep"\nwhen = "depth > 5"\nfor = 60')
    deep = queue(depth=9)
    assert not bench.check(0, deep) + bench.check(30, queue()) + bench.check(40, deep) + bench.check(70, deep)
    assert bench.firing(70, deep) == []
    assert [alert.message for alert in bench.firing(101, deep)] == ["depth > 5: depth is 9."]
    assert bench.check(101, deep) == [("firing", "rule")]


def test_a_rule_on_a_job_class_reads_that_classs_figures(site):
    slow = '[[alerts.rules]]\nname = "slow"\njob = "*"\nwhen = "runtime_ms > 500"\n'
    stopped = '[[alerts.rules]]\nname = "stopped"\nqueue = "q"\njob = "sync"\nwhen = "throughput < 1"\n'
    bench = Bench(site, slow + stopped)
    recorder = Recorder(bench.project.store, bench.project.config)
    for job, runtime in (("report", 2), ("mail", 0.01)):
        recorder.add(JobRun("main", "q", job, job, "done", runtime, 0))
    recorder.flush()
    found = bench.firing(0, queue(throughput=2, runtime_ms=1005))
    assert {(alert.name, alert.job) for alert in found} == {("slow", "report"), ("stopped", "sync")}


def test_a_status_older_than_the_last_check_changes_nothing(site):
    bench = Bench(site)
    bench.check(10, queue())
    assert bench.check(9, queue(wait=11)) == []


@pytest.mark.parametrize(
    ("usual", "failures", "fires"), [(0, 40, True), (0, 3, False), (35, 40, False), (35, 90, True)]
)
def test_failures_must_be_many_and_unusual_to_be_a_jump(site, monkeypatch, usual, failures, fires):
    bench = Bench(site)
    earlier = Point(bench.now - 900, 600, throughput=100, failures=usual)
    monkeypatch.setattr(Metrics, "series", lambda *_, **__: [earlier])
    assert bool(bench.firing(0, queue(throughput=100, failures=failures))) == fires


def test_a_jump_that_lasts_is_not_taken_for_a_recovery(site, monkeypatch):
    bench, failing = Bench(site), queue(throughput=100, failures=50)
    assert bench.check(0, failing) == [("firing", "failure_jump")]
    monkeypatch.setattr(Metrics, "series", lambda *_, **__: [Point(bench.now, 600, throughput=100, failures=50)])
    assert not bench.check(900, failing) + bench.check(1000, failing)


def test_a_spent_budget_shows_in_holds_or_in_recent_failures(site):
    bench = Bench(site)
    assert [alert.kind for alert in bench.firing(0, queue(held_by={"retry_budget": 2}))] == ["budget_spent"]
    bench.fail("a", "budget_spent")
    assert [alert.kind for alert in bench.firing(0)] == ["budget_spent"]
    assert bench.firing(600) == []


def test_each_further_job_in_doubt_is_told_and_never_its_key(site):
    bench = Bench(site)
    bench.fail("a", "in_doubt")
    assert bench.check(0) + bench.check(60) == [("firing", "in_doubt")]
    bench.fail("b", "in_doubt")
    assert bench.check(120) == [("reminder", "in_doubt")]
    assert "4242" not in bench.firing(120)[0].model_dump_json()
    for id in "ab":
        bench.project.failed("main").forget(id)
    assert bench.check(180) + bench.check(240) == [("resolved", "in_doubt")]


def test_a_queue_that_should_have_traffic_is_given_its_time_first(site):
    bench = Bench(site, '[alerts.expect_traffic]\nq = "10m"')
    assert bench.check(0, queue("other")) + bench.check(500) == []
    assert bench.check(601) == [("firing", "no_traffic")]
    assert bench.check(700, queue(arrivals=1)) + bench.check(760, queue(arrivals=1)) == [("resolved", "no_traffic")]


def test_arrivals_that_cannot_be_counted_are_not_said_to_be_none(site):
    bench = Bench(site, '[alerts.expect_traffic]\nq = "10m"')
    found = (detect(bench.project, bench.status(0, queue(arrivals=arrivals))).alerts for arrivals in (None, 0))
    assert ["may pass unseen" in alert.message for each in found for alert in each.values()] == [True, False]


def test_a_detector_that_fails_silences_no_other_and_clears_nothing(site, monkeypatch):
    bench = Bench(site)
    bench.fail("a", "in_doubt")
    assert bench.check(0) + bench.check(3)
    monkeypatch.setattr(bench.project, "failed", lambda _: 1 / 0)
    assert bench.check(60) + bench.check(120, queue(wait=11)) == [("firing", "long_wait")]


def test_a_kinds_severity_can_be_set(site):
    bench = Bench(site, '[alerts.severity]\nlong_wait = "critical"')
    [alert] = detect(bench.project, bench.status(0, queue(wait=11))).alerts.values()
    assert alert.severity == "critical"


def test_a_mute_is_replaced_lapses_and_is_bounded(site, monkeypatch):
    bench = Bench(site)
    mutes = Mutes(bench.project.store)
    mutes.add(5000, queue="q")
    assert [mutes.add(600, queue="q")] == mutes.list()
    with pytest.raises(WatchbillError, match="90 days"):
        mutes.add(1e9)
    monkeypatch.setattr(bench.project.store, "now", lambda: bench.now + 1000)
    assert mutes.list() == []


def test_crashed_jobs_share_a_message_and_clear_when_retried_or_forgotten(site):
    bench = Bench(site)
    bench.fail("a", "crashed")
    assert bench.check(0) == []
    bench.fail("b", "crashed")
    assert bench.check(2) + bench.check(100) == [("firing", "crashed")]
    assert bench.firing(100)[0].count == 2
    bench.project.failed("main").forget("a")
    bench.fail("c", "crashed")
    assert bench.check(160) == [("reminder", "crashed")]
    for id in "bc":
        bench.project.failed("main").forget(id)
    assert bench.check(180) + bench.check(240) == [("resolved", "crashed")]


def test_jobs_that_await_a_person_and_alone_overfill_the_failed_list_are_told(site):
    bench = Bench(site, "[failed]\nmax_mb = 0.01")
    for number in range(40):
        bench.fail(f"job-{number}", "crashed")
    assert {alert.kind for alert in bench.firing(0)} == {"crashed", "failed_list_full"}


def test_a_rule_is_not_cleared_by_a_queue_that_cannot_be_read(site):
    bench = Bench(site, '[[alerts.rules]]\nname = "deep"\nwhen = "depth > 5"')
    bench.check(0, queue(depth=9))
    unread = queue(wait=None, depth=None, threshold_s=0)
    assert bench.check(60, unread) + bench.check(120, unread) == []


def test_a_rule_that_has_left_the_config_gets_no_all_clear(site):
    assert Bench(site, '[[alerts.rules]]\nname = "deep"\nwhen = "depth > 5"').check(0, queue(depth=9))
    bench = Bench(site)
    assert bench.check(60, queue(depth=9)) + bench.check(180, queue(depth=9)) == []


def test_what_could_not_be_checked_is_not_called_healthy(site):
    bench = Bench(site)
    found = overview(bench.project, bench.status(0, queue(wait=None)))
    assert (found.alerts, found.unchecked, found.concern) == ([], ["main/q"], "1 check could not be made")


def test_an_incident_and_a_mute_that_the_first_release_stored_still_apply(site):
    bench = Bench(site)
    alert = {"kind": "long_wait", "connection": "main", "queue": "q", "message": "Late.", "since": bench.now - 50}
    times = dict.fromkeys(["first_seen", "last_seen", "opened_at", "told_at"], bench.now - 50)
    incidents = {'["long_wait", "main", "q", null, null, null]': {"alert": alert, "told": {"Slack": "1"}, **times}}
    site.redis.set("watchbill:alerts:incidents", json.dumps({"at": bench.now - 50, "incidents": incidents}))
    mute = {"id": "m", "connection": None, "queue": "q", "kind": None, "until": bench.now + 600, "reason": ""}
    site.redis.hset("watchbill:alerts:mutes", "m", json.dumps(mute))
    assert [each.muted for each in bench.firing(0, queue(wait=11))] == [True]
    told = bench.check(0, queue(wait=11)) + bench.check(60, queue()) + bench.check(120, queue())
    assert told == [("resolved", "long_wait")]

"""Deciding about failed jobs: the answer is true, and one answer settles a key."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import redis
from support.guarding import Fleet
from support.waiting import until
from support.web import fail_waiting, forms, notice, serving, words

from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.ledger import Filter
from watchbill.core.policies.guards import Guards
from watchbill.core.policies.verdicts import DUPLICATE_IN_DOUBT, Refused
from watchbill.core.waits import waiting_jobs

only_rq = pytest.mark.parametrize("framework", ["rq"])


@pytest.fixture
def project(site):
    site.configure()
    return site.project()


def press(web, action, form):
    return notice(web.post(f"/actions/{action}", data=form, follow_redirects=True))


def test_one_answer_settles_a_job_in_doubt_and_its_duplicates(site):
    fleet = Fleet(site, "run")
    fleet.start(processes=1)
    paid, unpaid = (fleet.send("charge", f"{account}-after-effect", account) for account in (1, 2))
    until(lambda: len(fleet.failed()) == 2)
    repeats = {account: site.send_many("guarded_jobs.charge", [("again", account)] * 2) for account in (1, 2)}
    until(lambda: len(fleet.failed()) == 6)
    with serving(fleet.project) as web:
        page = web.get("/in-doubt").text
        assert page.count(">Duplicate<") == 4
        happened, did_not = ({form["id"]: form for form in forms(page, action)} for action in ("forget", "retry"))
        assert press(web, "forget", happened[paid]).startswith("Marked the job as done, and settled 2 duplicates")
        assert fleet.failed().keys() == {unpaid, *repeats[2]}
        for id in [paid, *repeats[1]]:
            assert "<h1>guarded_jobs.charge Done" in re.sub("</?span[^>]*>", "", web.get(f"/job?id={id}").text)
        assert press(web, "retry", did_not[repeats[1][0]]).startswith("Already")
        assert f"Mark done guarded_jobs.charge {paid}, and 2 duplicates" in words(web.get("/activity").text)

        assert press(web, "retry", did_not[repeats[2][1]]).startswith("Queued the job again, and 2 duplicates")
        later = fleet.send("charge", "later", 1)
        until(lambda: all(map(fleet.succeeded, [unpaid, *repeats[2], later])))
        assert "No job is in doubt" in web.get("/in-doubt").text
    assert site.tags("effect") == ["1-after-effect", "2-after-effect", "2-after-effect"]


@only_rq
def test_a_job_is_dropped_as_a_duplicate_only_if_its_work_is_done(site, project):
    def fail(message, key):
        site.send("quick", "a")
        return fail_waiting(project, ValueError(message), reason="in_doubt", key=key)[0]

    site.redis.hset("watchbill:guards:key:k", mapping={"state": "doubt", "id": "a", "ttl": 60})
    originals = [fail("cut off", key) for key in ("k", "freed")]
    fail(DUPLICATE_IN_DOUBT, "k")
    kept = {
        fail(Refused.in_doubt("k").failure.error, "k"),
        fail(DUPLICATE_IN_DOUBT, "freed"),
    }  # the first met it in a step
    with serving(project) as web:
        assert ["duplicate" in press(web, "forget", {"id": id}) for id in originals] == [True, False]
    assert {job.id for job in project.failed("main").matching(Filter())} == kept
    assert Guards(project.store, project.config).decide("k", True)


@only_rq
@pytest.mark.parametrize("button, jobs", [(0, 30), (1, 1)])
def test_a_form_that_is_sent_twice_acts_once_and_says_so(site, project, button, jobs):
    site.send_many("quick", [["a"]] * 30)
    fail_waiting(project, ValueError())
    with serving(project) as web, ThreadPoolExecutor(2) as clicks:
        form = forms(web.get("/failed").text, "retry")[button]
        second, first = sorted(clicks.map(lambda _: press(web, "retry", form), "12"))
    assert (first.startswith(f"Queued {jobs} job"), second.startswith("Already retried")) == (True, True)
    assert (len(waiting_jobs(project, "main", "q")), len(ActivityLog(project.store).entries())) == (jobs, 1)


@only_rq
def test_exceptions_of_one_name_are_told_apart(site, project):
    def chips(path):
        return re.findall(r'exception=([\w.]+)" [^>]*>([\w.]+) <b>(\d+)', web.get(path).text)

    ids = {}
    for count, error in enumerate([redis.TimeoutError(), TimeoutError(), httpx.ConnectError("")], 1):
        site.send_many("quick", [["a"]] * count)
        ids[count] = fail_waiting(project, error)
    with serving(project) as web:
        assert (
            chips("/failed")
            == chips("/failed?queue=q")
            == [
                ("httpx.ConnectError", "ConnectError", "3"),
                ("builtins.TimeoutError", "builtins.TimeoutError", "2"),
                ("redis.exceptions.TimeoutError", "redis.exceptions.TimeoutError", "1"),
            ]
        )
        assert project.failed("main").count(Filter(exception="TimeoutError")) == 3
        press(web, "retry", forms(web.get("/failed?exception=redis.exceptions.TimeoutError").text, "retry")[0])
        assert [job.id for job in waiting_jobs(project, "main", "q")] == ids[1]
        assert [label for _, label, _ in chips("/failed")] == ["ConnectError", "TimeoutError"]

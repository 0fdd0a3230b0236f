import http.server
import threading

import pytest
import tenacity
import urllib3
from support.guarding import PREFIX, call, guards_on, keys_without_expiry

import watchbill
from watchbill.adapters.retries.for_tenacity import stop_on_budget
from watchbill.adapters.retries.for_urllib3 import BudgetedRetry
from watchbill.core.policies.current import running
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.verdicts import Run, Wait

NO_FLOOR = {"ratio": 0.2, "min_per_second": 0}


@pytest.fixture
def guards(server):
    yield guards_on(server, retry_budget=NO_FLOOR)
    assert keys_without_expiry(server) == []


def first_attempts(guards, count, name="charge", policy=None):
    for _ in range(count):
        assert guards.admit(call(policy, name=name)) == Run()


def retry(guards, name="charge", ending="error", policy=None, **fields):
    attempt = call(policy, name=name, retries=1, charged=True, **fields)
    verdict = guards.admit(attempt)
    if verdict == Run():
        guards.settle(attempt, ending)
    return verdict


def allowed(guards, asked, **fields):
    return sum(retry(guards, **fields) == Run() for _ in range(asked))


def test_retries_are_a_ratio_of_first_attempts(guards):
    first_attempts(guards, 40)
    assert allowed(guards, 40) == 8
    assert retry(guards).reason == "retry_budget"


def test_a_retry_that_only_polls_is_free(guards):
    assert guards.admit(call(retries=3)) == Run()
    assert guards.budgets()[0].available == 0


def test_successful_retries_open_the_way_for_a_backlog(guards):
    first_attempts(guards, 5)
    assert allowed(guards, 100, ending="success") == 100


def test_a_broken_class_cannot_spend_what_another_has_earned(guards):
    first_attempts(guards, 20, "mail")
    first_attempts(guards, 20, "broken")
    assert allowed(guards, 50, name="broken") == 6
    assert allowed(guards, 50, name="mail") == 2


def test_a_class_with_no_earnings_gets_its_turn_in_a_storm(guards):
    assert isinstance(retry(guards, "broken"), Wait)
    assert isinstance(retry(guards, "rare"), Wait)
    for _ in range(30):
        first_attempts(guards, 1, "broken")
        retry(guards, "broken")
    assert retry(guards, "rare") == Run()


def test_a_good_hour_does_not_pay_for_a_storm(guards, server):
    long_ago = server.client.time()[0] - 600
    server.client.hset(f"{PREFIX}budget::balances", mapping={"": f"9000 {long_ago}", "charge": f"9000 {long_ago}"})
    assert allowed(guards, 50) == 10


def test_a_spent_budget_fails_the_job_if_asked_or_after_max_hold(server):
    failing = guards_on(server, retry_budget={**NO_FLOOR, "when_spent": "fail"})
    assert retry(failing).failure.reason == "budget_spent"
    holding = guards_on(server, retry_budget={**NO_FLOOR, "max_hold": "1h"})
    now = holding.store.now()
    assert isinstance(retry(holding, since=now - 60), Wait)
    assert retry(holding, since=now - 3601).failure.reason == "budget_spent"


def test_a_downstream_has_a_budget_of_its_own(server):
    guards = guards_on(server, downstreams={"bank": {"retry_budget": NO_FLOOR}})
    policy = Policy(uses=("bank",))
    first_attempts(guards, 10, policy=policy)
    assert allowed(guards, 10, policy=policy) == 2
    [use] = guards.budgets()
    assert (use.downstream, use.first_attempts, use.retries, use.refused) == ("bank", 10, 2, 8)


@pytest.fixture
def outage():
    """A web server that is down, and the calls that it has had."""
    calls = []

    class Down(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            calls.append(self.path)
            self.send_error(503)

    with http.server.HTTPServer(("127.0.0.1", 0), Down) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{web.server_port}/", calls
        web.shutdown()


def with_urllib3(url):
    with pytest.raises(urllib3.exceptions.MaxRetryError):
        urllib3.request("GET", url, retries=BudgetedRetry(2, status_forcelist=[503]))


def with_tenacity(url):
    stop = tenacity.stop_after_attempt(3) | stop_on_budget()
    with pytest.raises(tenacity.RetryError):
        tenacity.Retrying(stop=stop, retry=tenacity.retry_always)(urllib3.request, "GET", url)


def with_a_loop(url):
    for attempt in range(3):
        if attempt == 0 or watchbill.may_retry():
            urllib3.request("GET", url)


@pytest.mark.parametrize("three_tries", [with_urllib3, with_tenacity, with_a_loop])
def test_retries_inside_a_job_draw_on_the_same_budget(guards, outage, three_tries):
    url, calls = outage
    first_attempts(guards, 15)
    for _ in range(3):
        with running(guards, call(), None):
            three_tries(url)
    assert len(calls) == 3 + 3
    assert isinstance(retry(guards), Wait)
    three_tries(url)  # outside a job there is no budget
    assert len(calls) == 6 + 3

"""What we read from a message without Celery, and what workers do with one that only Celery can decode."""

import json
import time
from datetime import UTC, datetime

import pytest
from celery.utils.saferepr import saferepr
from hypothesis import given
from hypothesis import strategies as st
from support.guarding import Fleet
from support.looking import only_celery, summary
from support.waiting import until

from watchbill.adapters.celery import messages
from watchbill.core.ledger import Holds

pytestmark = only_celery

FORMAT = messages.CeleryMessages()
NAIVE = datetime(2040, 7, 1, 12)


def sent(site, *args, protocol=2, **options):
    with site.celery() as app:
        app.conf.task_protocol = protocol
        app.send_task("shop.job", args, queue="q", task_id="one", **options)
    return site.redis.rpop("q")


def test_a_naive_eta_is_utc_in_both_protocols_and_a_retry_by_hand_clears_it(site):
    site.celery_conf = {"timezone": "America/New_York"}
    for protocol in (1, 2):
        item = sent(site, 7, protocol=protocol, eta=NAIVE, retries=2)
        assert messages.describe(item)[:5] == ("one", "shop.job", None, NAIVE.replace(tzinfo=UTC).timestamp(), 2)
        again = FORMAT.reset_attempts(item)
        assert (messages.describe(again)[3:5], FORMAT.payload(again, {})["args"]) == ((None, 0), [7])


def test_an_eta_that_we_cannot_read_leaves_the_id_and_the_name(site):
    assert messages.describe(sent(site, eta="soon"))[:4] == ("one", "shop.job", None, None)


def test_a_large_message_is_described_from_its_start_and_its_end(site):
    item = sent(site, 42, "x" * 2**20, eta=NAIVE)
    cut = item[:101] + b"..." + item[-4096:]
    assert messages.describe(cut) == messages.describe(item) != messages.describe(item[:101])
    assert FORMAT.payload(item, {})["args"] == [42, "x" * 2**20]
    shown = FORMAT.payload(cut, {})
    assert shown["truncated"] and shown["args"].startswith("(42, 'xxx")


@pytest.mark.parametrize("text", ["<hidden>", "('ann', '***')", "(...)", "", "('ann',)", "x" * 2000 + "..."])
def test_the_callers_argsrepr_is_shown_in_place_of_the_arguments(site, text):
    item = sent(site, "ann", "hunter2", argsrepr=text, kwargs={"to": 1})
    assert FORMAT.payload(item, {}) == {"args": text, "kwargs": {"to": 1}}
    item = sent(site, "ann", kwargs={"pin": "1234"}, kwargsrepr=text)
    assert FORMAT.payload(item, {}) == {"args": ["ann"], "kwargs": text}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.just("long text " * 150),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
)


@given(args=st.lists(VALUES, max_size=4))
def test_celerys_own_argsrepr_hides_nothing(framework, args):
    headers = {"task": "shop.job", "id": "one", "argsrepr": saferepr(tuple(args), 1024)}
    envelope = {"body": json.dumps([args, {}, {}]), "content-type": "application/json", "properties": {}}
    assert FORMAT.payload(json.dumps(envelope | {"headers": headers}).encode(), {})["args"] == args


@pytest.mark.parametrize("kind", ["run", "own"])
def test_a_pickled_message_of_protocol_1_has_its_name_its_time_and_its_key(site, kind):
    fleet = Fleet(site, kind)
    site.celery_conf |= {"accept_content": ["json", "pickle"], "task_serializer": "pickle", "task_protocol": 1}
    fleet.start('[jobs."jobs.quick"]\nidempotency_key = "once:{tag}"', processes=1)
    due = time.time() + 1
    ids = [site.send("quick", "twice", eta=datetime.fromtimestamp(due, UTC)) for _ in range(2)]
    failing = site.send("flaky", "fails")
    until(lambda: all(map(fleet.succeeded, ids)) and fleet.failed())
    [run] = site.events("start", "twice")
    assert run["at"] >= due - 0.05
    assert fleet.project.failed("main").get(failing).job == "jobs.flaky"
    if kind == "run":
        later = site.send("quick", "later", countdown=600)
        holds = Holds(fleet.project.ledger("main"))
        [held] = until(lambda: holds.page("q"))
        assert (held.id, held.job, held.reason) == (later, "jobs.quick", "countdown")


STUBBORN = """
import jobs
from celery_site import app

@app.task(bind=True, autoretry_for=(OSError,), max_retries=1, default_retry_delay=0)
def fail(self, tag):
    jobs.note("start", tag, retries=self.request.retries)
    error = OSError("caf\\udce9")
    error.add_note("a note")
    raise error
"""


def test_retries_keep_the_callers_argsrepr_and_pickled_protocol_1_is_retried_and_paced_as_any_other(site):
    site.celery_conf = {"accept_content": ["json", "pickle"], "task_annotations": {"jobs.quick": {"rate_limit": "1/h"}}}
    site.add_module("stubborn", STUBBORN)
    site.configure(min_processes=1, max_processes=1)
    site.start()
    failed = site.project().failed("main")

    hidden = site.send("stubborn.fail", "hunter2", argsrepr="(<hidden>,)")
    job = until(lambda: failed.get(hidden))
    assert (job.reason, job.exception, job.attempts, job.error[:3]) == ("error", "OSError", 2, "caf")
    assert failed.details(hidden)[1]["args"] == "(<hidden>,)"

    site.celery_conf |= {"task_protocol": 1, "task_serializer": "pickle"}
    old = site.send("stubborn.fail", "old")
    until(lambda: failed.get(old))
    assert failed.retry(old)
    until(lambda: failed.get(old))
    assert [run["retries"] for run in site.events("start", "old")] == [0, 1, 0, 1]

    site.send_many("quick", [(f"paced{n}",) for n in range(3)])
    until(lambda: summary(site).held_by == {"rate_limit": 2} and site.tags("end", "paced"))
    assert site.tags("start", "paced") == ["paced0"]

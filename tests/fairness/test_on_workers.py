"""`fair_by` and `per` on real pools, with producers that know nothing of Watchbill."""

import signal
import time
from itertools import accumulate

import pytest
from support.processes import processes_of, titled
from support.waiting import until
from support.web import serving, words

from watchbill.adapters.loading.signatures import masker_for
from watchbill.alerts.detect import waits
from watchbill.alerts.detect.findings import Findings
from watchbill.core.diagnosis import diagnose_queue
from watchbill.core.waits import read_status

REPORTS = """
    import sys, time
    from jobs import flag, note

    def build(customer_id, row, seconds=0):
        note("start", f"{customer_id} {row}")
        while not flag("go"):
            time.sleep(0.02)
        time.sleep(seconds)
        note("end", f"{customer_id} {row}")

    def tidy(name):
        build(name, 0)

    if site := sys.modules.get("celery_site"):
        site.app.task(build), site.app.task(tidy)
"""
FAIR = '[jobs."reports.*"]\nfair_by = "{customer_id}"\n'
LIMITED = '[jobs."reports.*"]\nuses = ["crm"]\n[downstreams.crm]\nconcurrency = 1\n'


@pytest.fixture(params=["celery", "rq", pytest.param("rabbitmq", marks=[pytest.mark.slow, pytest.mark.rabbitmq])])
def framework(request):
    return "celery" if request.param == "rabbitmq" else request.param


@pytest.fixture
def broker(request):
    return request.getfixturevalue("rabbit") if request.node.callspec.params["framework"] == "rabbitmq" else None


@pytest.fixture
def site(broker, site):
    return site.run_on(broker.url) if broker else site


def start(site, extra, processes=1, source=REPORTS, **connection):
    site.add_module("reports", source)
    site.configure(extra, connection, min_processes=processes, max_processes=processes)
    return site.start()


def send(site, customer, jobs, seconds=0, **options):
    site.send_many("reports.build", [(customer, row, seconds) for row in range(jobs)], **options)


def held(site, jobs):
    """The queue's summary, once each of this many jobs has either started or been held."""
    ledger = site.project().ledger("main")

    def settled():
        summary = ledger.summaries(["q"])["q"]
        return sum(summary.held_by.values()) + len(site.tags("start")) == jobs and summary

    return until(settled)


def finish(site, jobs):
    site.raise_flag("go")
    until(lambda: len(site.tags("end")) == jobs)
    return site.tags("start")


def rows(started, customer):
    return [int(tag.split()[1]) for tag in started if tag.startswith(f"{customer} ")]


def test_small_customers_pass_a_large_one_whose_backlog_is_named_and_outlasts_a_restart(site):
    fleet = start(site, f"{FAIR}[waits]\nq = 0.001")
    send(site, "<big>", 60)
    send(site, 7, 2)
    site.send("reports.tidy", "no-customer")
    site.send("quick", "free")
    held(site, 64)

    project = site.project()
    status = read_status(project)
    waits.long(project, findings := Findings(project.config, status))
    [row], [alert] = [row for row in status.queues if row.queue == "q"], findings.alerts.values()
    assert (row.depth, row.held or 0, row.backlog_of) == (63, 0, {"<big>": 59, "7": 2})
    assert alert.message.endswith("Most jobs waiting: 59 of <big>, 2 of 7.")
    with serving(project) as web:
        assert "<big> 59" in words(web.get("/queues/main/q").text)
        assert web.get("/jobs?connection=main&queue=q").text.count("reports.build") >= 20

    site.raise_flag("go")
    until(lambda: site.tags("end", "free") and len(site.tags("end", "7")) == 2)
    fleet.terminate()
    fleet.wait()
    assert project.ledger("main").summaries(["q"])["q"].held_by == {}
    site.start()
    started = finish(site, 64)
    assert {"7 0", "7 1", "no-customer 0", "free"} <= set(started[:10])
    assert rows(started, "<big>") == list(range(60))


def test_a_customer_alone_gets_the_whole_pool_and_a_decorator_needs_no_config(site):
    source = REPORTS.replace(
        "    def build", '    import watchbill\n    @watchbill.policy(fair_by="{customer_id}")\n    def build'
    )
    start(site, "", 3, source, **({"preload": []} if site.framework == "rq" else {}))
    send(site, "big", 30)
    until(lambda: len(site.tags("start")) == 3)
    send(site, "small", 1)
    assert held(site, 31).backlog_of == {"big": 27, "small": 1}
    assert "small 0" in finish(site, 31)[:12]


def test_limited_jobs_are_held_without_a_worker_seeing_each(site):
    start(site, LIMITED, 2)
    site.send_many("reports.build", [("big", row) for row in range(3)])
    assert held(site, 3).held == 2
    site.send("gated", "busy")  # no process is left to look at the next ones
    until(lambda: site.tags("start", "busy"))
    send(site, "more", 300)
    assert held(site, 304).held_by == {"downstream": 302}


def test_per_gives_each_value_the_limit(site):
    start(site, f'{LIMITED}per = "{{customer_id}}"', 4)
    send(site, "a", 12, 0.01)
    send(site, "b", 12, 0.01)
    site.send_many("reports.tidy", [("none",), ("none",)])
    until(lambda: len(site.tags("start")) == 3)
    assert held(site, 26).backlog_of == {"a": 11, "b": 11}
    with serving(site.project()) as web:
        assert "3 running · 1 for each {customer_id} No limit 23" in words(web.get("/downstreams").text)
    finish(site, 26)
    for customer in ("a ", "b ", "none "):
        steps = [(row["at"], step) for step, name in ((1, "start"), (-1, "end")) for row in site.events(name, customer)]
        assert max(accumulate(step for _, step in sorted(steps))) == 1
    kinds = ("turns", "rounds", "value", "backlog", "gate", "holders")
    until(lambda: not [key for kind in kinds for key in site.redis.keys(f"watchbill:*:{kind}:*")])


def test_customers_take_turns_at_a_limit_that_they_share(site):
    start(site, LIMITED.replace("uses", 'fair_by = "{customer_id}"\nuses'), 2)
    send(site, "big", 30)
    held(site, 30)
    send(site, "small", 1)
    assert held(site, 31).held == 30
    assert "small 0" in finish(site, 31)[:6]


@pytest.mark.slow
def test_countdowns_that_come_due_together_take_turns(site):
    if site.framework == "rq":
        pytest.skip("RQ's scheduler puts them in the queue, like any other job")
    start(site, FAIR)
    send(site, "first", 1)
    send(site, "big", 40, countdown=1)
    ledger = site.project().ledger("main")
    until(lambda: ledger.summaries(["q"])["q"].turns == 40)
    send(site, "small", 1)
    held(site, 42)
    assert "small 0" in finish(site, 42)[:5]


@pytest.mark.slow
def test_sorting_goes_on_after_the_sorter_is_killed(site):
    fleet = start(site, FAIR)
    send(site, "big", 20)
    held(site, 20)
    [sorter] = titled(processes_of(site), "sorter")
    sorter.send_signal(signal.SIGKILL)
    send(site, "small", 1)
    held(site, 21)
    assert "small 0" in finish(site, 21)[:4]
    assert "its sorter has died" in site.log(fleet)


@pytest.mark.parametrize("framework", ["celery"])
def test_customers_take_turns_under_celerys_rate_limit_although_a_process_is_free(site):
    start(site, FAIR, 2, REPORTS.replace("task(build)", 'task(build, rate_limit="1/h")'))
    for row in range(8):
        site.send("reports.build", "big", row)
        held(site, row + 1)
    send(site, "small", 1)
    until(lambda: held(site, 9).held_by == {"rate_limit": 8})
    assert held(site, 9).backlog_of == {"big": 7, "small": 1}


@pytest.mark.parametrize("framework", ["celery"])
def test_sorting_keeps_the_wait_of_messages_that_carry_no_time(site):
    site.add_module("reports", REPORTS)
    site.configure(FAIR, max_processes=1)
    send(site, "big", 20)
    project = site.project()
    read_status(project)
    seen_at = time.time()
    site.start()
    held(site, 20)
    least = time.time() - seen_at
    [row] = [row for row in read_status(project).queues if row.queue == "q"]
    assert (row.wait_s >= least, row.wait_exact) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["celery"])
@pytest.mark.parametrize(
    ("pool", "conf"),
    [
        ("gevent", {}),
        ("threads", {"task_protocol": 1}),
        ("prefork", {"task_serializer": "pickle", "accept_content": ["pickle"], "task_compression": "gzip"}),
    ],
)
def test_turns_work_in_every_pool_protocol_and_serializer(site, pool, conf):
    site.celery_conf.update(conf)
    site.add_module("reports", REPORTS)
    site.configure(FAIR, max_processes=1, pool=pool)
    site.start()
    send(site, "big", 10)
    send(site, "small", 1)
    assert held(site, 11).backlog_of == {"big": 9, "small": 1}
    assert "small 0" in finish(site, 11)[:4]


def test_diagnosis_proposes_fair_by_and_keeps_the_value_to_itself(site):
    start(site, "")
    site.raise_flag("go")
    send(site, "acme", 30)
    send(site, "acme", 200, 60)
    send(site, "other", 3)
    project = site.project()

    def proposal():
        status = read_status(project)
        [row] = [row for row in status.queues if row.queue == "q"]
        found = diagnose_queue(project, row, status, masker_for(project.config))
        return "fair_by" in found.fix and found

    found = until(proposal, step=0.3)
    assert 'set fair_by = "{customer_id}" in [jobs."reports.build"]' in found.fix
    assert "acme" not in found.model_dump_json()

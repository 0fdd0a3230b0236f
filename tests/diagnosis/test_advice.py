"""Advice rests on evidence, and quotes the same figures as everything beside it."""

import re
from dataclasses import replace

import pytest

from watchbill.core.config import Config
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.diagnosis import Case, diagnose, diagnose_queue, saturation
from watchbill.core.diagnosis.outages import Outage
from watchbill.core.fleet.controls import Pause
from watchbill.core.fleet.roster import QueueShare, SupervisorState
from watchbill.core.job import JobRun
from watchbill.core.metrics import Point, Recorder
from watchbill.core.scaling.balancer import Host, Memory, Reading, balance
from watchbill.core.scaling.balancer.plateau import Plateau, describe
from watchbill.core.scaling.capacity.host_demand import Demand, demand
from watchbill.core.scaling.capacity.need import processes_needed
from watchbill.core.scaling.capacity.planning import Measured, plan_queue
from watchbill.core.status import QueueStatus, Status
from watchbill.core.waits.rates import job_cost_ms


def row(**figures):
    return QueueStatus(connection="main", queue="q", **{"threshold_s": 10} | figures)


def pool(processes, reason="", **state):
    size = {"processes": processes, "running": processes}
    names = dict.fromkeys(("id", "name", "host", "master"), "pool") | {"connection": "main", "state": "running"}
    numbers = {"pid": 1, "lease": 5, "started_at": 0, "min_processes": 1, "max_processes": max(1, processes)}
    queues = {"q": QueueShare(**size, target=processes, reason=reason)}
    return SupervisorState(**names | numbers | size | state, queues=queues)


def series(*steps):
    """A point every ten seconds, from (running, jobs a second, wait)."""
    return [
        Point(
            at=10 * n,
            seconds=10,
            arrivals=600,
            throughput=60 * rate,
            runtime_cv2=0.1,
            wait_s=wait,
            depth=30 * wait,
            running=running,
            **dict.fromkeys(("runtime_ms", "runtime_p99_ms"), 1000 * running / rate if rate else None),
        )
        for n, (running, rate, wait) in enumerate(steps)
    ]


def late(points, jobs=None, reason="", **figures):
    running, last = round(points[-1].running), points[-1]
    known = {"depth": 300, "wait_s": last.wait_s, "runtime_ms": last.runtime_ms, "arrivals": 600}
    queue = row(**known | {"running": running, "processes": running} | figures)
    return Case(queue, points, jobs or {"work": points}, supervisors=[pool(running, reason)], at=last.at + 10)


CALM = [(0.3, 1, 0)] * 3


@pytest.mark.parametrize(
    "steps",
    [
        [(1, 0.83, 9), (1, 0.83, 18), (1, 0.83, 27)],
        [(2, 1.7, 9), (2, 1.7, 18), (2, 1.7, 27)],
        [(2, 1.7, 9), (2, 1.7, 18), (2, 1.7, 27), (5, 4, 30), (8, 6.7, 30), (8, 6.7, 30)],
        [(2, 6, 2), (2, 6, 3), (2, 6, 3), (5, 6, 6), (8, 6, 12), (8, 6, 20)],
    ],
    ids=["one process", "two", "four times as many finish four times the jobs", "it grew because they slowed"],
)
def test_heavier_jobs_get_more_workers(steps):
    found = diagnose(late(series(*CALM, *steps)))
    assert "Do not add" not in found.fix
    assert max(action.value or 0 for action in found.actions) == found.figures["processes_needed"] > steps[-1][0]


FLAT = [*CALM, (2, 5, 9), (2, 5, 18), (2, 5, 27), (5, 5, 35), (8, 5, 40), (8, 5, 50)]


def test_a_larger_pool_that_finishes_no_more_is_told_not_to_grow():
    found = diagnose(late(series(*FLAT)))
    assert (found.cause, found.fix[:19]) == ("downstream_saturated", "Do not add workers.")


def test_two_sizes_are_not_compared_across_a_change_of_jobs_or_once_throughput_has_risen():
    points = series(*FLAT)
    jobs = {
        name: [point if (point.at < 70) == early else replace(point, throughput=0) for point in points]
        for name, early in [("light", True), ("heavy", False)]
    }
    assert "Do not add" not in diagnose(late(points, jobs)).fix
    assert "Do not add" not in diagnose(late(series(*FLAT, (8, 19, 40), (8, 19, 30)))).fix


def test_jobs_that_go_on_slowing_on_the_larger_pool_prove_nothing():
    steps = [*FLAT[:-2], (8, 8, 40), (8, 6, 50), (8, 4, 60), (8, 3, 70), (8, 2, 80)]
    assert "Do not add" not in diagnose(late(series(*steps))).fix


@pytest.mark.parametrize(
    ("usual", "rate", "proven"),
    [(0.4, 5, True), (0.4, 3.5, False), (0.1, 3.5, True), (0.1, 2, False), (0.1, 5.8, False)],
    ids=["level", "fell, and jobs were well before", "fell, and they were slow before", "fell too far", "rose a bit"],
)
def test_throughput_that_a_slowdown_at_the_same_moment_would_explain_only_raises_the_question(usual, rate, proven):
    fix = diagnose(late(series(*[(usual, 1, 0)] * 3, *FLAT[3:6], (6, rate, 35), *[(8, rate, 50)] * 3))).fix
    assert ("Do not add" in fix, "does not prove" in fix) == (proven, not proven)


def test_too_few_jobs_to_prove_a_bottleneck_only_raise_the_question():
    found = diagnose(late(series(*CALM, (2, 0.3, 9), (2, 0.3, 18), (2, 0.3, 27), (8, 0.3, 35), (8, 0.3, 40))))
    assert found.cause == "slower_jobs"
    assert "does not prove" in found.fix
    assert "Do not add" not in found.fix


def test_holds_are_no_reason_against_workers_while_the_pool_has_a_line_of_its_own():
    points = series(*CALM, (4, 4, 9), (4, 4, 18))
    assert "Do not add" in diagnose(late(points, depth=0, held_by={"downstream": 500})).fix
    assert "Do not add" not in diagnose(late(points, depth=300, held_by={"downstream": 500})).fix


@pytest.mark.parametrize("supervisor", [pool(2), pool(2, silent=True)])
def test_the_wait_after_a_freeze_is_put_down_to_it(supervisor):
    queue = row(depth=40, wait_s=61, running=2, longest_running_s=61)
    found = diagnose(Case(queue, series(*CALM), supervisors=[supervisor], outage=Outage(30, 90), at=91))
    assert (found.cause, found.figures["outage_s"]) == ("redis_outage", 60)


@pytest.mark.parametrize("outage", [Outage(-500, -440), Outage(58, 59)], ids=["long ago", "after the wait began"])
def test_an_outage_does_not_answer_for_another_wait(outage):
    case = late(series(*[(1, 1, 0)] * 3, (2, 2, 9), (2, 2, 18), (2, 2, 27)))
    assert diagnose(replace(case, outage=outage)).cause == "under_provisioned"


def test_the_jobs_of_a_silent_supervisor_are_not_called_stuck():
    queue = row(depth=40, wait_s=30, running=2, longest_running_s=30)
    found = diagnose(Case(queue, series(*CALM, (2, 0, 20), (2, 0, 30)), supervisors=[pool(2, silent=True)]))
    assert (found.cause, found.figures["processes"]) == ("no_workers", None)


def test_an_alert_plan_and_the_autoscaler_ask_for_the_same_processes():
    case = late(series(*[(4, 4, 0)] * 3, (8, 8, 9), (8, 8, 18)), throughput=360)
    config = fleet(max_processes=8)
    needed = processes_needed(case.queue)
    plan = plan_queue(config, "main", "q", Measured(case.points[-1], case.points, {}, needed, late=True), 5)
    hosts = demand(config, "pool", Status(at=0, queues=[case.queue]))
    assert diagnose(case).figures["processes_needed"] == hosts.processes == plan.peak_processes == needed == 26


def fleet(**settings):
    connections = {"main": {"adapter": "rq", "url": "redis://unused.invalid"}}
    return Config(connections=connections, supervisors={"pool": {"queues": ["q"], **settings}})


@pytest.mark.parametrize(("room", "ceiling"), [(2, 14), (30, 30)])
def test_a_late_queues_ceiling_is_the_alerts_number_unless_that_would_lower_it(room, ceiling):
    burst = Point(0, 60, arrivals=2000, throughput=100, runtime_ms=1200, runtime_cv2=0)
    plan = plan_queue(fleet(), "main", "q", Measured(burst, [burst], {}, 14, late=True, room=room), 5)
    assert (plan.processes, plan.peak_processes) == (ceiling, ceiling)


def test_an_autoscaler_adds_no_host_where_the_alert_says_to_add_no_worker(monkeypatch):
    case = late(series(*FLAT))
    status = Status(at=0, queues=[case.queue], supervisors=case.supervisors)
    monkeypatch.setattr(saturation, "diagnose_queue", lambda *_: diagnose(case))
    assert demand(fleet(), "pool", status).processes > 8
    assert demand(fleet(), "pool", status, saturation.saturated_queues(None, status)) == Demand(1, 8)


def test_hosts_are_counted_by_the_ceiling_that_the_app_filled_in():
    status = Status(at=0, queues=[row(depth=0, arrivals=1200, runtime_ms=1000)], supervisors=[pool(5)])
    assert demand(fleet(), "pool", status) == Demand(5, 25)


def test_a_queue_that_cannot_be_read_takes_no_host_away():
    assert demand(fleet(), "pool", Status(at=0, queues=[row()], supervisors=[pool(2)] * 3)).hosts == 3


@pytest.mark.parametrize("framework", ["rq"])
def test_a_job_that_took_as_long_last_night_is_not_called_stuck(site, monkeypatch):
    site.configure()
    project, queue = site.project(), row(depth=9, wait_s=70, running=2, processes=2, longest_running_s=70)
    status = Status(at=project.store.now(), supervisors=[pool(2)])
    assert "may only be long" in diagnose_queue(project, queue, status).evidence

    recorder = Recorder(project.store, project.config)
    recorder.add(JobRun("main", "q", "report", "id", "done", 180, None))
    recorder.flush()
    tomorrow = status.at + 86400
    monkeypatch.setattr(project.store, "now", lambda: tomorrow)
    assert "Raise max_processes" in diagnose_queue(project, queue, status).fix


@pytest.mark.parametrize("framework", ["rq"])
def test_advice_to_add_workers_says_that_a_full_redis_hides_a_bottleneck(site):
    site.configure()
    site.redis.config_set("maxmemory", 1)
    queue = row(depth=900, wait_s=70, running=6, processes=6, longest_running_s=1)
    found = diagnose_queue(site.project(), queue, Status(at=0, supervisors=[pool(6)]))
    assert found.fix.startswith("First make room in Redis")


def test_evidence_quotes_the_row_and_not_the_series():
    case = late(series(*[(4, 4, 0)] * 3, (8, 8, 9), (8, 8, 18)), arrivals=227, throughput=133)
    found = diagnose(case)
    assert re.findall(r"\d+", found.evidence) == ["300", "8", "227", "133"]
    assert (found.figures["arrivals"], found.figures["throughput"]) == (227, 133)


def test_the_balancers_line_on_the_status_screen_holds_no_reading_of_its_own():
    reading = Reading(depth=900, oldest_s=36, arrival_rate=24, runtime_s=1, running=8, processes=8)
    plan = balance(SupervisorSettings(queues=("q",), max_processes=8), {"q": reading}, Memory(), 0, Host())
    assert plan.limits == {"q": "At max_processes = 8."}


@pytest.mark.parametrize(
    ("figures", "needed"),
    [
        ({"depth": 1, "wait_s": 40, "running": 2, "arrivals": 400, "runtime_ms": 1200}, 3),
        ({"depth": 1, "wait_s": 40, "running": 2, "arrivals": 0, "runtime_ms": 1200}, 2),
        ({"depth": 1, "wait_s": 40, "running": 1, "runtime_ms": 3_600_000}, 2),
        ({"depth": 10**7, "wait_s": 40, "running": 10, "runtime_ms": 10**6}, 40),
        ({"depth": 50, "wait_s": 40, "running": 0}, 1),
        ({"depth": 100, "wait_s": 10, "running": 2, "runtime_ms": 110, "job_cost_ms": 400}, 6),
        ({}, 0),
    ],
)
def test_the_processes_needed_are_sane_at_the_edges(figures, needed):
    assert processes_needed(row(**figures)) == needed


def test_a_plateau_that_the_balancer_found_asks_for_no_more_hosts():
    case = late(series(*CALM, (4, 4, 9), (4, 4, 18)), reason="Held at 4: no more.")
    assert (diagnose(case).cause, processes_needed(case.queue, case.supervisors)) == ("downstream_saturated", 4)


@pytest.mark.parametrize(("age", "said"), [(10, True), (40, False)])
def test_only_a_fresh_trial_is_a_reason_to_add_no_workers(age, said):
    reason = describe(Plateau("holding", cap=4, proven=4, confirmed=True, probed_at=100), 100 + age)
    case = late(series(*CALM, (4, 4, 9), (4, 4, 18)), reason=reason)
    found = diagnose(case)
    assert (found.cause, "Do not add" in found.fix) == ("downstream_saturated", said)
    assert processes_needed(case.queue, case.supervisors) == 4


def test_a_full_cpu_calls_for_more_hosts():
    reason = describe(Plateau("holding", cap=4, proven=4, confirmed=True, computing=0.9), 0)
    case = late(series(*FLAT), reason=reason)
    assert diagnose(case).fix == "Do not add workers on this host: add a host, or CPU."
    status = Status(at=0, queues=[case.queue], supervisors=case.supervisors)
    assert demand(fleet(max_processes=40), "pool", status) == Demand(hosts=4, processes=28)


def test_a_jobs_cost_is_the_recent_one_and_covers_what_the_framework_adds():
    minute = Point(0, 60, throughput=400, runtime_ms=50, running=0.5, depth=10)
    assert job_cost_ms(Point(45, 15, throughput=200, runtime_ms=110, running=1, depth=40), minute) == 300


@pytest.mark.parametrize(
    ("limit", "advice"),
    [
        ("At max_processes = 8.", "Raise max_processes of pool to 26"),
        ("At the 8 set by `watchbill scale`.", "`watchbill scale pool 26 --all`"),
        ("At this host's 8 of fleet_max_processes = 8.", "Raise fleet_max_processes of pool to 26"),
        ("At the 8 that fit in memory.", "add a host for pool"),
    ],
)
def test_the_advice_names_the_limit_that_binds(limit, advice):
    assert advice in diagnose(late(series(*[(4, 4, 0)] * 3, (8, 8, 9), (8, 8, 18)), reason=limit)).fix


@pytest.mark.parametrize(
    ("pauses", "command"),
    [
        ([Pause()], "`watchbill continue`"),
        ([Pause(queue="a {b}")], "`watchbill continue --queue 'a {b}'`"),
        ([], "`rq resume`"),
    ],
)
def test_the_advice_names_the_pause_to_lift(pauses, command):
    assert command in diagnose(Case(row(depth=5, wait_s=20, paused=True), pauses=pauses)).fix

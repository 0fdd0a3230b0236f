import io
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from watchbill.cli.plots import plots
from watchbill.core.diagnosis import Case, diagnose
from watchbill.core.diagnosis.chart import COLOURS, png
from watchbill.core.metrics import Point, SlowCalls
from watchbill.core.status import QueueStatus

HUNG_AT_A_LIMIT = {"depth": 0, "held_by": {"downstream": 50}, "processes": 8, "running": 2, "longest_running_s": 25}


def minute(before, during):
    """Thirty calm seconds, then thirty with a backlog. Each half is (arrivals, throughput, runtime_ms, retries)."""
    return [
        Point(10 * step, 10, arrivals, done, 0, retries, runtime, runtime, runtime, runtime, wait_s=wait)
        for step, wait in enumerate([0, 0, 0, 5, 12, 20])
        for arrivals, done, runtime, retries in [(*(during if wait else before), 0)[:4]]
    ]


def case(jobs=None, points=None, slow_calls=(), waiting=None, **status):
    status = {"depth": 200, "wait_s": 20, "threshold_s": 10, "processes": 4, "running": 4} | status
    points = points or next(iter((jobs or {}).values()), ())
    return Case(QueueStatus(connection="main", queue="q", **status), points, jobs or {}, waiting or {}, slow_calls)


CALM = (240, 240, 500)


def test_more_arrivals_than_capacity_name_the_processes_needed():
    found = diagnose(case({"work": minute(CALM, (1140, 480, 500))}, arrivals=1140, runtime_ms=500))
    assert (found.cause, found.figures["processes_needed"]) == ("under_provisioned", 14)
    assert "14 processes" in found.fix


def test_a_pause_is_not_the_cause_while_other_workers_go_on():
    assert diagnose(case({"work": minute(CALM, (1140, 480, 500))}, paused=True)).cause == "under_provisioned"


def test_slower_jobs_name_the_class_and_its_slow_host():
    calls = [SlowCalls("other", "cdn.test", 99, 9, 9), SlowCalls("work", "api.test", 40, 1.9, 3)]
    found = diagnose(case({"work": minute(CALM, (240, 120, 2000))}, slow_calls=calls))
    assert (found.cause, found.figures["job"], found.figures["host"]) == ("slower_jobs", "work", "api.test")


def test_jobs_that_slowed_as_the_pool_grew_are_no_evidence_of_a_bottleneck():
    found = diagnose(case({"work": minute(CALM, (900, 250, 3800))}, processes=16, running=16, runtime_ms=3800))
    assert found.cause == "slower_jobs"
    assert found.figures["processes_needed"] > 16


def test_a_pool_that_grows_to_cover_slower_jobs_is_not_saturation():
    assert diagnose(case({"work": minute(CALM, (240, 225, 4000))}, processes=15, running=15)).cause == "slower_jobs"


@pytest.mark.parametrize(("waiting", "cause"), [({"reset": 9}, "head_of_line"), ({"import": 9}, "under_provisioned")])
def test_a_fast_class_is_blocked_only_if_it_is_still_coming(waiting, cause):
    jobs = {"reset": minute((None, 240, 20), (None, 0, None)), "import": minute((None, 0, None), (None, 80, 3000))}
    found = diagnose(case(jobs, minute((240, 240, 20), (300, 80, 3000)), waiting=waiting))
    assert found.cause == cause
    assert ("Move import" in found.fix) == (cause == "head_of_line")


def test_a_steady_mix_under_overload_is_not_head_of_line():
    jobs = {"reset": minute((240, 240, 20), (900, 300, 20)), "import": minute((60, 60, 3000), (220, 75, 3000))}
    assert diagnose(case(jobs, minute((300, 300, 616), (1120, 375, 616)))).cause == "under_provisioned"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (case(paused=True), "paused"),
        (case(processes=0, running=0), "no_workers"),
        (case(depth=0, overdue_s=60, processes=None, running=None), "no_workers"),
        (case({"work": minute(CALM, (240, 0, None))}, longest_running_s=25), "stuck_workers"),
        (case({"work": minute(CALM, (240, 120, 500))}, longest_running_s=25), "stuck_workers"),
        (case({"work": minute(CALM, (900, 450, 500))}, longest_running_s=25), "under_provisioned"),
        (case({"work": minute((6, 6, 30000), (6, 0, None))}, longest_running_s=25), "under_provisioned"),
        (case({"work": minute(CALM, (700, 480, 500, 400))}), "retry_storm"),
        (case(depth=0, held_by={"retry_budget": 50}), "retry_storm"),
        (case(depth=1, held_by={"downstream": 50}), "downstream_saturated"),
        (case(depth=3, held=47, held_by={"downstream": 50}), "under_provisioned"),
        (case({"work": minute(CALM, (240, 0, None))}, **HUNG_AT_A_LIMIT), "stuck_workers"),
        (case(depth=1, held_by={"overlap": 50}), "downstream_saturated"),
        (case(depth=0, wait_s=0), "unknown"),
        (case(longest_running_s=1, running=1), "unknown"),
    ],
)
def test_each_sign_gives_its_cause(given, cause):
    assert diagnose(given).cause == cause


@pytest.mark.parametrize(
    ("during", "processes", "cause"),
    [
        ((240, 0, None), None, "no_workers"),
        ((240, 0, None), 4, "stuck_workers"),
        ((240, 60, None), None, "slower_jobs"),
        ((900, 300, None), None, "under_provisioned"),
    ],
)
def test_counts_alone_are_enough_on_a_watched_connection(during, processes, cause):
    assert diagnose(case(points=minute((240, 240, None), during), processes=processes, running=None)).cause == cause


figures = st.sampled_from([None, 0, 0.001, 1, 60, 5000, 10**7])
counts = st.sampled_from([None, 0, 1, 4, 10**6])
series = st.lists(st.tuples(*[figures] * (len(fields(Point)) - 2)), max_size=5).map(
    lambda rows: [Point(10 * step, 10, *row) for step, row in enumerate(rows)]
)


@given(series, st.dictionaries(st.sampled_from("ab"), series), counts, counts, counts, figures)
def test_any_series_can_be_diagnosed_and_plotted(points, jobs, depth, processes, running, longest):
    queue = case(depth=depth, processes=processes, running=running, longest_running_s=longest).queue
    found = diagnose(Case(queue, points, jobs, {"a": 1}))
    assert found.evidence
    assert found.fix
    assert all(row.cell_len <= 80 for row in plots(points, 80))


def test_the_chart_draws_the_series_and_survives_having_none():
    def colours(points):
        return {"#{:02x}{:02x}{:02x}".format(*rgb) for _, rgb in Image.open(io.BytesIO(png(points))).getcolors(10**5)}

    assert colours(minute(CALM, (900, 480, 500))) >= set(COLOURS)
    assert not colours([]) & set(COLOURS)


@pytest.mark.parametrize(
    ("workers", "cause"),
    [
        ({"processes": None, "running": None, "prefetched": 4}, "stuck_workers"),
        ({"processes": 2, "running": 0, "busy_elsewhere": 0}, "no_workers"),
        ({"processes": 2, "running": 0, "busy_elsewhere": 2}, "under_provisioned"),
    ],
)
def test_stock_workers_that_take_nothing_are_told_apart(workers, cause):
    assert diagnose(case(points=minute((240, 240, None), (240, 0, None)), **workers)).cause == cause

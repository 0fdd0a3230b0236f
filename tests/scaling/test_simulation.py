import json

import pytest
from support.bursts import bursty
from typer.testing import CliRunner

from watchbill.cli.main import build
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import WatchbillError
from watchbill.core.metrics import Point
from watchbill.core.scaling.capacity.comparison import compare
from watchbill.core.scaling.capacity.erlang import size
from watchbill.core.scaling.capacity.traffic import Arrival, Recipe, Shape, read_trace, recorded, synthetic


def test_a_fixed_pool_waits_as_erlang_c_predicts():
    jobs = synthetic(Recipe(Shape.STEADY, 8, 0.5, 4000, cv2=1), ["q"])
    sizing = size(8, 0.5, 2)
    fixed = SupervisorSettings(queues=("q",), balance="simple", max_processes=sizing.processes)
    assert compare({"fixed": fixed}, jobs)[0].wait_mean_s == pytest.approx(sizing.mean_wait_s, rel=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_on_bursts_wait_beats_horizon_on_no_more_process_seconds(seed):
    wait, horizon = compare({"wait": SupervisorSettings(queues=("q",), max_processes=20)}, bursty(seed))
    assert wait.wait_p95_s < horizon.wait_p95_s
    assert wait.process_seconds <= horizon.process_seconds


def test_horizon_adds_one_process_every_three_seconds():
    horizon = compare({"any": SupervisorSettings(queues=("q",))}, [Arrival(0, "q", 100)] * 4)[-1]
    assert horizon.wait_max_s == pytest.approx(9, abs=0.31)


def test_a_backlog_that_never_drains_is_reported_and_not_followed_for_ever():
    outcome = compare({"one": SupervisorSettings(queues=("q",), max_processes=1)}, [Arrival(0, "q", 10**6)] * 3)[0]
    assert (outcome.never_started, outcome.wait_max_s) == (2, 3600)


@pytest.mark.parametrize("shape", [Shape.BURST, Shape.SLOWDOWN, Shape.HEAD_OF_LINE])
def test_an_incident_brings_its_factor_of_work_to_the_middle_third(shape):
    jobs = synthetic(Recipe(shape, 20, 0.1, 300, factor=4), ["q"])
    work = [sum(job.runtime_s for job in jobs if job.at // 100 == third) for third in range(3)]
    assert work == pytest.approx([200, 800, 200], rel=0.08)


def test_recorded_traffic_keeps_the_counts_and_runtimes():
    points = [Point(1000, 10, arrivals=600, runtime_ms=250), Point(1010, 10, arrivals=60)]
    jobs = recorded({"q": points})
    assert (len(jobs), jobs[0].at, {job.runtime_s for job in jobs}) == (110, 0, {0.25})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("at,queue\n", "lacks runtime"),
        ("at,queue,runtime\n1,q,1\n2,q\n", "line 3"),
        ("at,queue,runtime\nnan,q,1", "line 2"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(tmp_path, text, complaint):
    (tmp_path / "trace.csv").write_text(text)
    with pytest.raises(WatchbillError, match=complaint):
        read_trace(tmp_path / "trace.csv")


def test_too_much_traffic_is_refused_before_it_is_made():
    with pytest.raises(WatchbillError, match="1,000,000 jobs"):
        synthetic(Recipe(Shape.STEADY, 10**9, 1, 1000), ["q"])


def test_simulate_compares_a_trace_under_changed_settings_without_a_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trace.csv").write_text("at,queue,runtime\n" + "1700000000,mail,10\n" * 20)
    words = ["simulate", "--trace", "trace.csv", "--set", "max_processes=20", "--set", "balance=simple", "--json"]
    results = {row["rule"]: row for row in json.loads(CliRunner().invoke(build(), words).stdout)["results"]}
    assert list(results) == ["current", "proposed", "horizon"]
    assert results["proposed"]["wait_max_s"] == 0
    assert results["current"]["wait_max_s"] >= 10


@pytest.mark.parametrize("text", [" At ;Queue;RUNTIME\r\n5;a ;0.5\r\n;;\r\n", "at\tqueue\truntime\n  \n5\ta\t0.5"])
def test_a_trace_may_come_from_a_spreadsheet(tmp_path, text):
    (tmp_path / "trace.csv").write_text(text)
    assert read_trace(tmp_path / "trace.csv") == [Arrival(0, "a", 0.5)]

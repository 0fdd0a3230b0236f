import json
import math
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from watchbill.cli.main import build
from watchbill.core.config import Config
from watchbill.core.metrics import Point
from watchbill.core.scaling.capacity.erlang import size
from watchbill.core.scaling.capacity.planning import Measured, _minutes, as_toml, plan_queue, plan_supervisor


def late_share(processes, load, wait_over_runtime):
    """Erlang C from its definition."""
    if processes <= load:
        return 1
    queued = load**processes / math.factorial(processes) * processes / (processes - load)
    free = sum(load**k / math.factorial(k) for k in range(processes))
    return queued / (queued + free) * math.exp(-(processes - load) * wait_over_runtime)


@given(st.floats(0.01, 20), st.floats(0.01, 4), st.floats(0, 10))
def test_it_finds_the_fewest_processes_that_start_95_percent_in_time(rate, runtime, wait):
    found = size(rate, runtime, wait).processes
    assert (
        late_share(found, rate * runtime, wait / runtime)
        <= 0.05
        < late_share(found - 1, rate * runtime, wait / runtime)
    )


def test_uneven_runtimes_need_more_processes():
    assert size(10, 2, 1, cv2=0).processes < size(10, 2, 1).processes < size(10, 2, 1, cv2=10).processes


def test_a_large_load_does_not_overflow():
    assert 100_000 < size(10_000, 10, 1).processes < 100_100


def test_plan_from_flags_needs_no_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answer = CliRunner().invoke(build(), ["plan", "--rate", "600/m", "--runtime", "500ms", "--wait", "1", "--json"])
    found = json.loads(answer.stdout)
    assert (found["processes"], found["utilisation"]) == (7, pytest.approx(5 / 7))


@pytest.mark.parametrize("rate", ["-1", "nan", "inf", "fast", "1/fortnight"])
def test_a_bad_rate_is_bad_usage(rate):
    answer = CliRunner().invoke(build(), ["plan", f"--rate={rate}", "--runtime", "1"])
    assert answer.exit_code == 2
    assert "--rate" in answer.stderr


@pytest.mark.parametrize(("limit", "ceiling"), [({"concurrency": 4}, 4), ({"rate": "3/s"}, 6)])
def test_a_downstream_limit_sets_the_ceiling(limit, ceiling):
    config = Config(
        connections={"main": {"adapter": "rq", "url": "redis://unused.invalid"}},
        supervisors={"pay.eu": {"queues": ["q"]}},
        jobs={"billing.*": {"uses": ["payments"]}},
        downstreams={"payments": limit},
    )
    minute = Point(0, 60, arrivals=600, throughput=600, runtime_ms=2000, runtime_cv2=1)
    queue = plan_queue(config, "main", "q", Measured(minute, [minute], {"billing.charge": minute}), 5)
    plan = plan_supervisor("pay.eu", config.supervisors["pay.eu"], [queue], hosts=2)
    assert queue.processes > 20
    assert "payments" in plan.notes[0]
    table = {"min_processes": ceiling // 2, "max_processes": ceiling // 2, "fleet_max_processes": ceiling}
    assert tomllib.loads(as_toml([plan])) == {"supervisors": {"pay.eu": table}}


@pytest.mark.parametrize(("began", "seconds"), [(7180, 120), (0, 7300)])
def test_the_last_hour_is_planned_from_minutes_and_no_time_counts_twice(began, seconds):
    class History:
        """Until second 7,300, with 600 jobs in its last minute."""

        def series(self, connection, queue, span, step):
            step, first = (10 if span <= 3600 else 300), max(began, 7300 - span)
            return [
                Point(at, length, arrivals=600 * max(0, at + length - max(at, 7240)) / length)
                for at in range(first - first % step, 7300, step)
                for length in [min(step, 7300 - at)]
            ]

    minutes = _minutes(History(), "main", "q", 86400)
    assert sum(point.seconds for point in minutes) == seconds
    assert max(point.arrivals for point in minutes) == 600

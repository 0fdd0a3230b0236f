"""Which job classes a queue's charts show, and in what colours."""

import html
import json
import re

import pytest
from support.web import record_earlier, serving

from watchbill.core.job import JobRun
from watchbill.core.metrics import Point
from watchbill.dashboard.pages.charts import MAX_CLASSES, colours_of, worth_drawing


def runs(job, count, runtime):
    return [JobRun("main", "q", job, "id", "done", runtime, 0)] * count


def drawn(page, label):
    chart = json.loads(html.unescape(re.search(rf"aria-label=\"{label}[^\"]*\" data-chart='([^']*)'", page)[1]))
    return {line["job"]: line for line in chart["lines"] if "job" in line}


@pytest.mark.parametrize("framework", ["rq"])
def test_the_class_that_slowed_is_drawn_however_rare_and_the_rest_are_counted(site):
    site.configure()
    project = site.project()
    busy = [run for number in range(11) for run in runs(f"busy{number}", 20 + number, 5)]
    record_earlier(project, 240, *busy, *runs("rare", 6, 0.05))
    record_earlier(project, 120, *busy, *runs("rare", 2, 2))
    with serving(project) as web:
        page = web.get("/queues/main/q?split=1").text
    runtimes, flow = drawn(page, "Runtime of each"), drawn(page, "Jobs dispatched")
    assert [value for value in runtimes["rare"]["values"] if value] == pytest.approx([0.05, 2])
    assert "busy10" in flow
    assert {job: line["colour"] for job, line in flow.items()} == {
        job: line["colour"] for job, line in runtimes.items()
    }
    assert "8 of 12 classes are drawn" in page


def test_a_class_that_has_only_just_slowed_is_drawn():
    def point(p50, p99):
        return Point(0, 60, runtime_p50_ms=p50, runtime_p99_ms=p99)

    classes = {**{f"slow{number}": point(900, 1000) for number in range(20)}, "z": point(20, 21), "idle": Point(0, 60)}
    assert ["z" in worth_drawing(classes, lately) for lately in ({}, {"z": point(400, 500)})] == [False, True]


def test_colours_differ_and_do_not_follow_rank():
    jobs = [f"job{number}" for number in range(MAX_CLASSES)]
    assert colours_of(jobs) == colours_of(jobs[::-1])
    assert len(set(colours_of(jobs).values())) == MAX_CLASSES

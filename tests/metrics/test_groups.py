"""Each member of a group is counted once, by how it last ended."""

import pytest
from support.waiting import until

from watchbill.core.groups.progress import Callback, Groups
from watchbill.core.job import GroupRole, JobRun
from watchbill.core.metrics import Recorder

pytestmark = pytest.mark.parametrize("framework", ["rq"])


@pytest.fixture
def project(site):
    site.configure()
    return site.project()


def end(project, *ends, group="g", **role):
    recorder = Recorder(project.store, project.config)
    for id, outcome in ends:
        recorder.add(JobRun("main", "q", "j", id, outcome, 1, 0, group=group, group_role=GroupRole(**role)))
    until(recorder.flush)  # one call sends only so much
    return Groups(project.store).get(group)


def test_a_member_counts_once_by_its_last_end(project):
    for outcomes, counts in {
        ("retried",): (0, 0, 0, 1),
        ("retried", "retried", "done"): (1, 0, 0, 0),
        ("failed", "done"): (1, 0, 0, 0),
        ("failed", "failed"): (0, 1, 0, 0),
        ("failed", "retried"): (0, 1, 0, 0),
        ("retried", "dropped"): (0, 0, 1, 0),
        ("done", "dropped", "done"): (1, 0, 0, 0),
    }.items():
        together = end(project, *(("a", outcome) for outcome in outcomes), group=f"together {outcomes}")
        apart = [end(project, ("a", outcome), group=f"apart {outcomes}") for outcome in outcomes][-1]
        for group in (together, apart):
            assert (group.done, group.failed, group.dropped, group.retrying, group.least_size) == (*counts, 1), outcomes


def test_a_callback_is_no_member_and_a_chains_step_stands_for_its_last(project):
    group = end(project, ("step", "done"), position=4, leads_to="a", callback="sum")
    assert (group.ended, group.least_size, group.callback) == (0, 5, Callback("sum", None, None))
    assert end(project, ("next step", "failed"), leads_to="a").failed == 1
    end(project, ("a", "done"))
    group = end(project, ("c", "failed"), is_callback=True)
    assert (group.done, group.failed, group.callback) == (1, 0, Callback("j", "c", "failed"))


def test_members_are_bounded_in_one_group_and_in_all(project, site):
    for number in range(999):
        site.redis.zadd("watchbill:metrics:groups", {f"old{number}": number})
        site.redis.eval(
            "for i = 1, 110 do redis.call('HSET', ARGV[1], i, 1) end", 0, f"watchbill:metrics:group:old{number}"
        )
    end(project, *((str(number), "done") for number in range(10_500)), ("late", "failed"))
    group = end(project, ("late", "done"))
    assert (group.done, group.failed) == (10_501, 0)
    sizes = [site.redis.hlen(key) for key in site.redis.scan_iter("watchbill:metrics:group:*", 10_000)]
    assert (max(sizes) < 10_020, 90_000 < sum(sizes) < 105_000) == (True, True)

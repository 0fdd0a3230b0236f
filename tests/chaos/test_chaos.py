import pytest

from chaos.audit import Blow, Sent, audit
from chaos.faults import BROKER_WEIGHTS, WEIGHTS
from chaos.run import run


@pytest.mark.timeout(400)
@pytest.mark.parametrize("fair", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_kind_of_fault_loses_and_doubles_nothing(framework, fair, tmp_path):
    report = run(framework, seed=1, faults=len(WEIGHTS), jobs=700, folder=tmp_path, say=print, fair=fair)
    assert report.problems == []
    assert report.faults.keys() == WEIGHTS.keys()
    assert report.done > 600


@pytest.mark.slow
@pytest.mark.rabbitmq
@pytest.mark.timeout(400)
def test_so_do_the_faults_of_rabbitmq_and_of_its_store(tmp_path):
    report = run("rabbitmq", seed=1, faults=0, jobs=2000, folder=tmp_path, say=print)
    assert report.problems == []
    assert report.faults.keys() == {*WEIGHTS, *BROKER_WEIGHTS}
    assert report.done > 1800


def start(tag, at, worker):
    return {"tag": tag, "at": at, "worker": worker, "attempt": 0}


TWICE = [start("job", 10, worker=1), start("job", 20, worker=2)]
REPEATABLE, ONCE = {"job": Sent(True), "other": Sent(True)}, {"job": Sent(False)}


@pytest.mark.parametrize(
    ("sent", "starts", "done", "failed", "blows", "problem"),
    [
        (ONCE, [], set(), {}, [], "job was lost"),
        (ONCE, TWICE[:1], set(), {}, [Blow(1, 11)], "job was lost"),
        (ONCE, TWICE, {"job"}, {}, [Blow(1, 11)], "not repeatable"),
        (REPEATABLE, TWICE, set(REPEATABLE), {}, [], "not cut off"),
        (REPEATABLE, TWICE, set(REPEATABLE), {}, [Blow(2, 21)], "not cut off"),
        (REPEATABLE, TWICE, set(REPEATABLE), {}, [Blow(1, 9)], "not cut off"),
        (REPEATABLE, [TWICE[0], start("other", 11, 1), TWICE[1]], set(REPEATABLE), {}, [Blow(1, 12)], "not cut off"),
        ({"job": Sent(False, due=15)}, TWICE[:1], {"job"}, {}, [], "before its time"),
        (ONCE, TWICE[:1], set(), {"job": "error"}, [Blow(1, 11)], "listed as error"),
        (ONCE, TWICE[:1], set(), {"job": "crashed"}, [], "after only 0 blows"),
    ],
)
def test_the_audit_finds_what_is_wrong(sent, starts, done, failed, blows, problem):
    [found] = audit(sent, starts, done, failed, blows)
    assert problem in found


def test_only_a_redis_clock_that_ran_ahead_meanwhile_excuses_an_early_start():
    sent = {"job": Sent(False, due=15, at=8)}
    assert audit(sent, TWICE[:1], {"job"}, {}, [], ahead=[(9, 9.5)]) == []
    assert audit(sent, TWICE[:1], {"job"}, {}, [], ahead=[(6, 7), (11, 12)]) == ["job started before its time"]


def test_the_audit_allows_what_a_kill_explains():
    assert audit(REPEATABLE, TWICE, set(REPEATABLE), {}, [Blow(1, 11)]) == []
    assert audit(ONCE, TWICE[:1], set(), {"job": "crashed"}, [Blow(1, 11)]) == []

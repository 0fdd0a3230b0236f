"""A small part of `make score`, and that its verdicts can go against us."""

from pathlib import Path

import pytest

from watchbill.core.diagnosis import Diagnosis
from watchbill.core.diagnosis.actions import Action, Do

with pytest.MonkeyPatch.context() as patch:  # only briefly, since the root also holds `core` and `alerts`
    patch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.score import simulated
    from benchmarks.score.incidents import SIMULATED, generate
    from benchmarks.score.verdicts import report

BOTH = ("follows", "waits")


@pytest.mark.slow
def test_following_the_advice_ends_seeded_incidents_and_harms_none():
    trials, spells = [simulated.trial(seed, BOTH) for seed in range(12, 36)], [simulated.spell(0)]
    lines, met = report("", trials, spells, least=12)
    assert met, "\n".join(lines)
    assert not report("", trials, spells, least=25)[1]
    assert not report("", trials, [], least=12)[1]
    assert not report("", trials, [spells[0]._replace(false_alert=True)], least=12)[1]


@pytest.mark.parametrize(
    ("cause", "do", "harmful"), [("downstream_saturated", Do.ADD_NO_WORKERS, True), ("unknown", Do.LOOK_AGAIN, False)]
)
def test_wrong_or_no_advice_misses(monkeypatch, cause, do, harmful):
    def is_plain_surge(incident):
        return [fault.kind for fault in incident.faults] == ["surge"] and not (incident.shared or incident.limit)

    seed = next(seed for seed in range(1000) if is_plain_surge(generate(seed, SIMULATED)))
    monkeypatch.setattr(simulated, "diagnose", lambda _: Diagnosis(cause=cause, evidence="", actions=[Action(do=do)]))
    trial = simulated.trial(seed, BOTH)
    _, met = report("", [trial], [simulated.spell(0)], least=1)
    assert (trial.ended, bool(trial.harm), met) == (False, harmful, False)


@pytest.mark.parametrize("seed", [716, 10_089, 10_209, 200_033, 200_059, 300_200])
def test_a_lucky_count_or_a_slowdown_that_goes_on_is_no_bottleneck(seed):
    assert simulated.trial(seed, BOTH).harm is None

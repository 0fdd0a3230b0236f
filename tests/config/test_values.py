import pytest
from hypothesis import given
from hypothesis import strategies as st

from watchbill.core.config.jobs import Backoff
from watchbill.core.config.values import parse_duration, parse_rate
from watchbill.core.config.variables import expand

POOL = '[supervisors.pool]\nqueues = ["a", "b"]\n'


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (5, 5),
        ("2.5", 2.5),
        ("90s", 90),
        ("5 min", 300),
        ("1d", 86400),
        ("1h30m", 5400),
        ("250ms", 0.25),
        ("1w", 604800),
    ],
)
def test_durations(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize("written", [-1, True, float("nan"), float("inf"), 10**400, "", "5M", "1,5s", "1m30", "m", [1]])
def test_what_is_not_a_duration_is_refused(written):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(written)


def test_rates():
    assert [parse_rate(text).per_second for text in ("10/s", "600 / 5m", "60/minute")] == [10, 2, 1]


@pytest.mark.parametrize(
    ("written", "meant"), [('"5s"', 5), ('[1, "1m"]', (1, 60)), ('{ max = "1m" }', Backoff(base=1, max=60))]
)
def test_backoff_has_three_forms(load, written, meant):
    assert load(f"{POOL}backoff = {written}").supervisors["pool"].backoff == meant


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${SET}-${SET}", "x-x"),
        ("${UNSET:-a:-b}", "a:-b"),
        ("${EMPTY:-d}|${EMPTY}|${UNSET:-}", "d||"),
        ("${UNSET:-${SET}}", "x"),
        ("${SET:-${UNSET}}", "x"),
        ("${UNSET:-{rq}}:{id}", "{rq}:{id}"),
        ("$${SET} $SET $", "${SET} $SET $"),
        ("${TRICKY}", "${SET}"),
    ],
)
def test_variables(monkeypatch, written, meant):
    for name, value in {"SET": "x", "EMPTY": "", "TRICKY": "${SET}"}.items():
        monkeypatch.setenv(name, value)
    problems = []
    assert (expand(written, problems), problems) == (meant, [])


@pytest.mark.parametrize("written", ["${A", "${A:-b", "${A-b}", "${}", "${A:-" * 50 + "}" * 50])
def test_a_malformed_variable_is_refused(refusal, written):
    assert "store.namespace: " in refusal(f'[store]\nnamespace = "{written}"')


@given(st.text("${}:-A"))
def test_escaped_text_comes_through_as_it_is(text):
    assert expand(text.replace("${", "$${"), []) == text


def test_variables_give_numbers_flags_and_durations(load, monkeypatch):
    monkeypatch.setenv("MOST", "7")
    text = 'max_processes = "${MOST}"\nbalance = "${B:-false}"\nfast_lane = "${F:-true}"\ntimeout = "${T:-2}m"'
    pool = load(POOL + text).supervisors["pool"]
    assert (pool.max_processes, pool.balance, pool.fast_lane, pool.timeout) == (7, False, True, 120)


def test_a_missing_variable_is_one_message(refusal):
    said = refusal(POOL + 'max_processes = "${MOST}"')
    assert said.endswith("supervisors.pool.max_processes: the environment variable MOST is not set")
    assert "\n" not in said


def test_a_process_that_only_dispatches_needs_no_operators_variables(load, refusal):
    text = '[alerts.slack]\nwebhook_url = "${HOOK}"\n[environments.live.dashboard]\nurl = "${PAGES}"'
    assert "PAGES" in refusal(text, "live")
    assert load(text, "live", alerts=False).alerts.slack is None


def test_a_process_that_shows_alerts_but_sends_none_needs_no_senders_variables(load):
    config = load('[alerts]\nrepeat = 7\n[alerts.slack]\nwebhook_url = "${HOOK}"', senders=False)
    assert (config.alerts.repeat, config.alerts.slack) == (7, None)

import pytest
from support.alerting import config, queue

from watchbill.core.config.conditions import Condition


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("depth > 3 and throughput < 10", True),
        ("3 < depth <= 4", False),
        ("runtime_ms > 5", False),
        ("not runtime_ms > 5", False),
        ("runtime_ms != 5", False),
        ("runtime_ms > 5 or depth > 3", True),
        ("runtime_ms > 5 and depth > 3", False),
        ("not (runtime_ms > 5 and depth > 9)", True),
        ("depth / throughput > 1", False),
        ("held_by['overlap'] == 0 and not paused", True),
        ("max(depth, 1) * 2 == 10\nand queue == 'q'", True),
    ],
)
def test_a_condition_holds_only_when_known_figures_settle_it(text, holds):
    assert Condition(text).holds(dict(queue(depth=5, throughput=0))) is holds


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("througput < 10", "did you mean throughput"),
        ("held_by['retry_bugdet'] > 0", "did you mean retry_budget"),
        ("depth >", "write a condition"),
        ("", "write a condition"),
        ("depth < 0 and depth > '5'", "cannot be evaluated"),
        ("depth(1)", "cannot be evaluated"),
        ("queue.upper()", "may use only"),
        ("9 ** 9 ** 9 > depth", "may use only"),
        ("-" * 200 + "depth", "nest at most"),
        ("depth > 1 or " * 100 + "paused", "at most 1000"),
    ],
)
def test_a_bad_rule_is_refused_when_the_config_loads(text, said):
    with pytest.raises(ValueError, match=said):
        config(rules=[{"name": "r", "when": text}])


@pytest.mark.parametrize(
    ("alerts", "said"),
    [
        ({"slack": {"token": "t"}}, "needs a channel"),
        ({"slack": {"webhook_url": "hooks.example/x"}}, "http://"),
        ({"routes": [{"queue": "q"}]}, "either webhook_url or channel"),
        ({"routes": [{"channel": "#c"}]}, "needs .alerts.slack. token"),
        ({"rules": [{"name": "r", "when": "paused"}] * 2}, "two rules"),
    ],
)
def test_settings_that_could_never_deliver_are_refused(alerts, said):
    with pytest.raises(ValueError, match=said):
        config(**alerts)

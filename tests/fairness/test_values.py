"""What a job's value is, and what the config and the diagnosis say about it."""

import pytest

import watchbill
from watchbill.core.config import Config
from watchbill.core.config.jobs import Downstream, JobSettings
from watchbill.core.diagnosis import Case, Diagnosis
from watchbill.core.diagnosis.one_value import with_fair_by
from watchbill.core.errors import ConfigError
from watchbill.core.masking import MASK, Masker
from watchbill.core.policies.keys import Values
from watchbill.core.policies.policy import Policies
from watchbill.core.policies.values import as_shown, value_of
from watchbill.core.status import QueueStatus


def job(customer_id=5, api_key="", order=None): ...


def value(template, *args, **kwargs):
    return value_of(template, Values(job, args, kwargs), Masker())


def test_a_value_is_the_same_however_it_was_passed():
    assert {value("{customer_id}", 5), value("{customer_id}", customer_id="5"), value("{customer_id}")} == {"5"}
    assert value("{order.shop}", order={"shop": "north"}) == "north"


@pytest.mark.parametrize(("template", "args"), [("{absent}", ()), ("{order.shop}", ()), ("{order}", (1, 2, object()))])
def test_a_job_that_has_no_value_gets_the_shared_one(template, args):
    assert value(template, *args) == ""


def test_long_values_and_secrets_stay_apart_and_are_not_stored():
    long = [value("{customer_id}", "x" * 5000 + end) for end in "ab"]
    secret = [value("{api_key}", api_key=key) for key in ("hunter2", "hunter3")]
    assert len({*long, *secret}) == 4
    assert max(map(len, long)) <= 200
    assert "hunter" not in "".join(secret)
    assert as_shown({secret[0]: 1, "acme": 9, secret[1]: 4}) == {"acme": 9, f"{MASK} (2)": 4, f"{MASK} (3)": 1}


@pytest.mark.parametrize("template", ["customer_id", "", "{}", "{0}", "{customer_id", "{customer id}"])
def test_a_template_that_names_no_argument_is_refused(template):
    with pytest.raises(ValueError, match="fair_by"):
        JobSettings(fair_by=template)
    with pytest.raises(ValueError, match="per"):
        Downstream(concurrency=1, per=template)


def test_per_needs_a_limit_and_a_decorator_needs_the_parameter():
    with pytest.raises(ValueError, match="per needs a concurrency or a rate"):
        Downstream(per="{customer_id}")
    with pytest.raises(ConfigError, match="names customer, which is not a parameter"):
        watchbill.policy(fair_by="{customer}")(job)


@pytest.mark.parametrize(("template", "warned"), [("{customer_id}", False), ("{custmer_id}", True)])
def test_only_a_template_that_fits_no_job_is_reported(template, warned):
    tables = {"connections": {"main": {"adapter": "rq", "url": "redis://unused"}}, "jobs": {"*": {"fair_by": template}}}
    problems = Policies(Config.model_validate(tables)).problems({"job": job, "other": lambda name: None})
    assert [(problem.fatal, "fits no job" in problem.message) for problem in problems] == [(False, True)] * warned


@pytest.mark.parametrize(
    ("arguments", "proposed"),
    [
        (lambda n: f'tenant="a, b=1", row={n}', "tenant"),
        (lambda n: f'format="csv", region={0 if n < 36 else n}', "region"),
        (lambda n: f'format="csv", customer_id={n % 3}', None),
        (lambda n: f"user={MASK}", None),
    ],
)
def test_fair_by_is_proposed_for_an_owner_and_not_for_an_option(arguments, proposed):
    case = Case(QueueStatus(connection="main", queue="q", depth=500), calls=[("j", arguments(n)) for n in range(40)])
    found = with_fair_by(Diagnosis(cause="under_provisioned", evidence=""), case)
    assert [action.argument for action in found.actions] == [proposed] * bool(proposed)

import functools
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import watchbill
from watchbill.core.policies.keys import MAX_KEY, KeyBuildError, Values


def pair(a, b="default", **rest):
    pass


def key(template, *args, **kwargs):
    return Values(pair, args, kwargs).key(template)


def test_parameters_are_named_however_they_were_passed():
    assert key("k:{a}:{b}", 1, 2) == key("k:{a}:{b}", b=2, a=1) == key("k:{a}:{b}", "1", b=2) == "k:1:2"
    assert key("k:{b}:{extra}", 1, extra="ann@example.com") == "k:default:ann@example.com"


def test_a_bound_task_behind_a_wrapper_does_not_count_self():
    class Task:
        name = "billing"

        @watchbill.policy(tries=2)
        def run(self, order):
            pass

    wrapped = functools.wraps(Task().run)(lambda *args: None)
    assert Values(wrapped, (7,), {}).key("{self.name}:{order}") == "billing:7"
    assert Values(wrapped, (7,), {}).key(lambda self, order: f"{self.name}/{order}") == "billing/7"


def test_dispatched_at_is_in_utc_and_its_absence_says_what_to_do():
    at = datetime(2026, 3, 1, 23, 59, tzinfo=UTC).timestamp()
    assert Values(pair, (1,), {}, at).key("{a}:{dispatched_at:%Y-%m-%d %H:%M}") == "1:2026-03-01 23:59"
    with pytest.raises(KeyBuildError, match=r"watchbill\.install"):
        key("{a}:{dispatched_at:%Y}", 1)


pieces = st.text(alphabet="1a:-%_3A2D\n", max_size=4)


@pytest.mark.parametrize("template", ["k:{a}:{b}", "{a}-{b}", "{a}{b}", "{a}a{b}", "{a}a_{b}"])
@given(text=pieces, cuts=st.tuples(st.integers(0, 9), st.integers(0, 9)), glue=st.sampled_from(["", ":", "-", "a_"]))
def test_values_cannot_collide_across_fields(template, text, cuts, glue):
    whole = glue.join([text, text, text])
    one, other = ((whole[:cut], whole[cut + len(glue) :]) for cut in cuts)
    assert (key(template, *one) == key(template, *other)) == (one == other)


def test_a_value_cannot_reach_into_another_templates_key():
    assert key("charge:{a}", "1:refund") != key("charge:{a}:refund", 1)


@pytest.mark.parametrize("stem", ["x" * 10_000, "\ud800", "\x1b[2J"])
def test_keys_are_short_printable_and_still_distinct(stem):
    first, second = key("k:{a}", stem + "1"), key("k:{a}", stem + "2")
    assert first != second
    assert len(first) <= MAX_KEY
    assert first.isprintable()


def test_containers_give_one_key_in_any_order():
    assert key("{a}", {"x": 1, "y": {3, 2}}) == key("{a}", {"y": {2, 3}, "x": 1}) != key("{a}", {"x": 1})


def test_an_object_that_prints_as_its_address_is_refused():
    class Order:
        id = 4

    with pytest.raises(KeyBuildError, match="attributes"):
        key("{a}", Order())
    assert key("{a.id}:{b[n]}", Order(), {"n": 2}) == "4:2"


@pytest.mark.parametrize(
    "function",
    [lambda b: b, lambda a, b: b, lambda x, y: y, lambda *args, **kwargs: args[1], lambda **named: named["b"]],
)
def test_a_key_function_takes_the_arguments_that_it_asks_for(function):
    assert key(function, "first", "second") == "second"


@pytest.mark.parametrize("source", [lambda a: None, lambda a: "", lambda a: int(a), "{a:d}", "{missing}"])
def test_a_key_that_cannot_be_built_is_an_error_without_the_arguments(source):
    with pytest.raises(KeyBuildError) as caught:
        key(source, "4242-card")
    assert "4242" not in str(caught.value)


def test_the_fingerprint_follows_the_values_and_not_their_spelling():
    @dataclass
    class Money:
        cents: int

    def fingerprint(*args, **kwargs):
        return Values(pair, args, kwargs).fingerprint()

    assert fingerprint(Money(1)) == fingerprint(b="default", a=Money(1)) != fingerprint(Money(2))

"""What a job's line of arguments shows, and what a search finds in it."""

import inspect
import json
import pickle
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from celery.utils.saferepr import saferepr
from kombu.utils.json import dumps

from watchbill.adapters.celery.messages import CeleryMessages, as_shown
from watchbill.adapters.rq.queues.pickled import plain_values
from watchbill.adapters.search.query import Query
from watchbill.adapters.search.shown import ShownJob
from watchbill.adapters.search.story import tell
from watchbill.core.errors import WatchbillError
from watchbill.core.history import Entry
from watchbill.core.masking import MASK, Masker
from watchbill.core.masking.summary import MAX_LINE, summary

ID = "0b6e4821-3c1d-4821-9a7e-55d048213f10"


def login(user, password, note=None): ...


@dataclass
class Order:
    number: int
    internal: str = field(repr=False)


class Lazy:
    def __repr__(self):
        raise AssertionError("this would query a database")


@pytest.mark.parametrize(
    ("payload", "line"),
    [
        ({"args": ["ann", "pw"]}, f'user="ann", password={MASK}'),
        ({"args": "('ann', 'pw')", "kwargs": "{'note': 7}"}, f'user="ann", password={MASK}, note=7'),
        ({"description": "a.login('ann', password='pw')"}, f'user="ann", password={MASK}'),
        (
            {"args": [{"token": "t", "n": Decimal("1.5")}, ""]},
            f'user={{"token": {MASK}, "n": "1.5"}}, password={MASK}',
        ),
        ({"args": [Order(7, "x"), 0, UUID(ID)]}, f'user={{"number": 7}}, password={MASK}, note="{ID}"'),
        (
            {"args": [Lazy(), "pw"], "description": "a.login(<User 7>, 'pw')"},
            f'user="<Lazy>", password={MASK} · a.login(<User 7>, {MASK})',
        ),
        ({"args": ["ann", "pw"], "description": "A sign-in"}, "A sign-in"),
        ({"args": ["ann", "pw"], "description": "a.login('someone', '')"}, f'user="someone", password={MASK}'),
        (as_shown(["ann", "pw"], {}, "(<hidden>)", "{}"), "(<hidden>)"),
        (as_shown([Lazy(), "pw"], {}, "(7, 'pw')", "{}"), f"user=7, password={MASK}"),
        ({"args": [], "kwargs": {}}, ""),
        ({"args": [10**5000, ""]}, "…"),
    ],
)
def test_arguments_are_named_and_masked_and_their_senders_own_words_are_obeyed(payload, line):
    assert summary(Masker(), "a.login", payload, login) == line


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickles_plain_values_are_read_without_running_it(protocol):
    loop = [1]
    loop.append(loop)
    call = ("f", None, (7, 2**70, 1.5, "é", "é", True, [Decimal(1), loop]), {"a": {"b": (1, 2, 3, 4)}, "c": UUID(ID)})
    assert plain_values(pickle.dumps(call, protocol)) == [
        *("f", None, [7, 2**70, 1.5, "é", "é", True, ["<object>", [1, "<object>"]]]),
        {"a": {"b": [1, 2, 3, 4]}, "c": "<object>"},
    ]
    for unreadable in (pickle.dumps(call, protocol)[:-9], pickle.dumps(list(range(9999)), protocol), b"\x80\x04a."):
        with pytest.raises(ValueError):
            plain_values(unreadable)


def test_a_short_value_outlasts_long_ones_and_no_cut_shows_half_a_secret():
    for padding in range(130, 200, 3):
        text = "x " * (padding // 2) + "redis://me:hunter2@host 4242 4242 4242 4242 " + "y " * 5000
        line = summary(Masker(), "a", {"kwargs": {"a": text, "b": text, "order": 48213}})
        assert (len(line) <= MAX_LINE, line.endswith("order=48213")) == (True, True)
        assert "hunt" not in line
        assert "4242" not in line


@pytest.mark.parametrize(
    ("text", "fields", "found"),
    [
        (" ORD-48213\t", {"arguments": 'order="ord-48213"'}, True),
        ("48213", {"arguments": "order=48213, n=1"}, True),
        ("48213", {"arguments": "order=148213"}, False),
        ("48213", {}, False),
        ("4821", {"arguments": f'user="{ID}"'}, False),
        ("48213", {"id": "charge-48213"}, True),
        (ID.upper(), {}, True),
        (ID[:8], {}, True),
        ("STRASSE", {"arguments": 'street="Hauptstraße"'}, True),
        ('the "big" one', {"arguments": r'title="the \"big\" one"'}, True),
        ("customer:7", {"tags": ["customer:7"]}, True),
        ("charge", {}, True),
        ("Order #48213", {"arguments": "order_id=48213"}, True),
        ("order 48213", {"arguments": "user_id=48213"}, False),
        ("declined", {"error": "CardError: Declined"}, True),
        ("g1", {"group": "g1"}, True),
        ("p1", {"parent": "p1"}, False),
        (".*", {}, False),
    ],
)
def test_what_a_search_matches(text, fields, found):
    assert Query(text).matches(ShownJob(ID, "main", "q", "shop.charge", "done", 0)._replace(**fields)) is found


def test_a_waiting_jobs_message_need_not_have_a_word_that_may_name_a_parameter():
    assert Query("order 48213").words == ["48213"]


@pytest.mark.parametrize("text", ["", "  ", "x" * 257])
def test_a_search_needs_some_text_and_not_too_much(text):
    with pytest.raises(WatchbillError, match="1 to 256"):
        Query(text)


def test_a_story_has_each_hold_attempt_and_decision_in_order():
    def entry(at, outcome, attempt, **more):
        return Entry(at, "main", "q", outcome, attempt, sent_at=1, host="web1", **more)

    entries = [
        entry(13, "retried", 1, runtime_s=1, due_at=11, started_at=12, held_for="downstream:crm", error="E: down"),
        entry(20, "failed", 2, due_at=18, started_at=18, reason="crashed"),
        entry(30, "retried", 0),
    ]
    story = tell(ShownJob("a", "main", "q", "j", "waiting", 30), entries[::-1])
    assert [step[:3] for step in story.steps] == [
        (1, "Sent", ""),
        (1, "Held", "Not due yet, for 10 s"),
        (11, "Held", "A downstream is at its limit: crm"),
        (12, "Attempt 1 started", "on web1"),
        (13, "Failed after 1 s, to be tried again", "E: down"),
        (13, "Held", "Backing off before a retry, for 5 s"),
        (18, "Attempt 2 started", "on web1"),
        (20, "Crashed", ""),
        (30, "Queued again by a person", ""),
        (30, "Waiting", ""),
    ]
    assert [each.attempt for each in story.attempts] == [1, 2]


@pytest.mark.parametrize("secret", ["hunter2", "hun'ter2", "hun\\ter2", "hunter2\\", 4711])
@pytest.mark.parametrize("rest", ["", "long " * 300])
def test_an_error_loses_a_secret_that_is_known_only_from_celerys_text_of_the_call(secret, rest):
    masker = Masker(signatures=lambda job: inspect.signature(login))
    for args, kwargs in [
        (("ann",), {"password": secret, "note": rest}),
        (("ann",), {"password": {"old": "x1", "new": [secret]}, "note": rest}),
        (("ann", ""), {"note": {"token": secret, "more": rest}}),
        (("ann", {"new": secret}), {"note": rest}),
    ]:
        payload = {"args": saferepr(args, 1024), "kwargs": saferepr(kwargs, 1024)}
        error = masker.without_payload(f"new card: {secret}", "a.login", payload)
        assert error.rstrip("\\") == f"new card: {MASK}", payload


@pytest.mark.parametrize("value", [Decimal("1.5"), UUID(ID), date(2030, 1, 2), datetime(2030, 1, 2, tzinfo=UTC), b"a"])
def test_celerys_own_text_of_an_object_is_not_taken_for_the_senders(value):
    def lines(order, text=None):
        """As it waits, and in a worker."""
        headers = {"argsrepr": text or saferepr((order,), 1024), "kwargsrepr": "{}"}
        message = {"body": dumps([[order], {}]), "headers": headers, "content-type": "application/json"}
        waiting = CeleryMessages().payload(json.dumps({**message, "properties": {}}).encode(), {})
        return [summary(Masker(), "a", each) for each in (waiting, as_shown((order,), {}, *headers.values()))]

    orders = [{"v": value, "html": "ab " * 500, "id": 7200}, {"v": value, "lines": [{"order": {"id": 7200}}]}]
    orders += [{"html": "a" * length, "v": value, "id": 7200} for length in range(940, 1020, 3)]
    for order in orders:
        assert all('"id": 7200' in line and "__type__" not in line for line in lines(order)), order
    assert not any("7200" in line for line in lines({"v": value, "id": 7200}, repr(({"v": value, "id": "*"},))))

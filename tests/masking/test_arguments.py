"""Arguments are masked by their parameters' names, in a process that has not imported the job."""

import json
import sys

import pytest
from celery.utils.saferepr import saferepr
from hypothesis import given
from hypothesis import strategies as st
from rq.utils import get_call_string
from support.projects import Folder

from watchbill.adapters.loading.signatures import masker_for
from watchbill.core.config import load_config
from watchbill.core.masking import MASK, Masker
from watchbill.core.policies.policy import Policies

CONFIG = """
[connections.main]
adapter = "rq"
url = "redis://unused"
[dashboard]
secret_names = ["born"]
[jobs.reset]
tags = ["reset:{token}", "user:{user}", "{extra.api_key}", "year:{born}", "all:{extra}"]
"""
SOURCE = """
raise SystemExit("imported")

def login(user, password): ...

@app.task(bind=True)
def bound(task, user, password): ...

@shared_task(name="accounts.sign-in")
async def renamed(user, password): ...

class Login(Task):
    name = "a_class"
    def run(self, user, password): ...
    @staticmethod
    def static(user, password): ...

@with_database
def injected(db, user, password): ...

def charge(order, amount): ...
"""


@pytest.fixture
def config(tmp_path):
    files = {"store/__init__.py": "from .work import login", "store/work.py": SOURCE, "watchbill.toml": CONFIG}
    Folder(tmp_path).write(files)
    return load_config(tmp_path / "watchbill.toml", alerts=False)


@pytest.fixture
def masker(config, monkeypatch):
    monkeypatch.chdir(config.folder)
    return masker_for(config)


def spellings(job, *args, **kwargs):
    """The call as JSON, as Celery writes it beside a pickle, and as RQ does."""
    return [
        {"args": list(args), "kwargs": kwargs},
        {"args": saferepr(args, maxlen=1024), "kwargs": saferepr(kwargs)},
        {"description": get_call_string(job, args, kwargs, max_length=75)},
    ]


@pytest.mark.parametrize(
    "job",
    [
        *("store.work.login", "store.login", "store.work.bound", "accounts.sign-in", "a_class"),
        *("store.work.Login.run", "store.work.Login.static"),
    ],
)
def test_a_positional_secret_is_masked_by_its_parameter(masker, job):
    for payload in spellings(job.replace("-", "_"), "ann", "hunter2"):
        shown = json.dumps(masker.payload(job, payload))
        assert ("ann" in shown, "hunter2" in shown) == (True, False)
    assert "store" not in sys.modules


@pytest.mark.parametrize("job", ["elsewhere.login", "store.work.injected", "../../x.y", "store.work.nothing"])
def test_text_is_masked_where_the_parameters_are_not_known(masker, job):
    assert masker.payload(job, {"args": ["ann", ["hunter2"]], "kwargs": {}})["args"] == [MASK, [MASK]]
    shown = masker.payload(job, {"description": "f(7, 'ann@example.com', 'hunter2')"})
    assert shown == {"description": f"f(7, 'ann@example.com', {MASK})"}


def test_an_argument_that_was_cut_short_does_not_shift_the_next(masker):
    for user in ["a" * 200, ["it's, (" * 30], {"a": "b" * 2000}]:
        for payload in spellings("store.login", user, "hunter2"):
            assert "hunter2" not in json.dumps(masker.payload("store.login", payload))


@given(st.text(max_size=120), st.text(max_size=120))
def test_a_description_shows_nothing_of_a_password(user, password):
    text = get_call_string("login", [user, password], {}, max_length=75)
    shown = Masker().description(text, lambda user, password: None)
    assert shown.endswith(f", {MASK})")


def test_a_callers_own_words_are_kept(masker):
    assert masker.payload("store.login", {"args": "<hidden>", "kwargs": "{}"}) == {"args": "<hidden>", "kwargs": "{}"}
    payload = {"description": "Sign in with hunter2", "args": ["ann", "hunter2"], "kwargs": {}}
    assert masker.payload("store.login", payload)["description"] == f"Sign in with {MASK}"


def test_a_key_loses_only_its_secret_parts(masker):
    key = "login:ann:hun%3Ater2"
    for payload in spellings("store.login", "ann", "hun:ter2") + spellings("store.login", "ann", password="hun:ter2"):
        shown = "" if isinstance(payload.get("args"), str) else "ann:"
        assert masker.key("store.login", key, payload) == f"login:{shown}{MASK}"
    assert masker.key("store.login", key, {"args": "('ann', '***')", "kwargs": {}}) == f"login:{MASK}"
    assert masker.key("store.login", key) == f"login:{MASK}"
    assert masker.key("store.work.charge", "charge:A-17") == "charge:A-17"


def reset(user, token, born, extra):
    pass


def test_tags_never_hold_a_secret(config):
    tags = Policies(config).resolve("reset", reset).tags_for(reset, ("ann", "t0k", 1990, {"api_key": "k3y"}), {})
    assert tags[:4] == (f"reset:{MASK}", "user:ann", MASK, f"year:{MASK}")
    assert "k3y" not in tags[4]


def test_an_error_loses_the_secrets_that_it_quotes():
    shown = Masker().without_arguments("ann gave pw, k3y9 on upward", reset, ("ann", "pw"), {"extra": {"key": "k3y9"}})
    assert shown == f"ann gave {MASK}, {MASK} on upward"

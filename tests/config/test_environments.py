import pytest

BASE = """
[supervisors.default]
queues = ["a", "b"]
max_processes = 20
backoff = { base = 2, max = 60 }
[environments.local.supervisors.default]
queues = ["a"]
backoff.max = 5
[environments.production]
"""


def test_tables_merge_at_every_depth_and_lists_are_replaced(load):
    config = load(BASE, "local")
    pool = config.supervisors["default"]
    assert (pool.queues, pool.max_processes, pool.backoff.base, pool.backoff.max) == (("a",), 20, 2, 5)
    assert config.environment == "local"


def test_the_flag_beats_the_variable(load, monkeypatch):
    monkeypatch.setenv("WATCHBILL_ENV", "local")
    assert (load(BASE).environment, load(BASE, "production").environment) == ("local", "production")


def test_an_unknown_environment_lists_the_known_ones(refusal):
    assert "Did you mean production? Known: local, production" in refusal(BASE, "prodution")


def test_with_none_defined_the_name_is_only_a_label(load):
    assert load("", "staging").environment == "staging"


@pytest.mark.parametrize("env", [None, "local", "production"])
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("supervisors.default.maxProcesses = 3", "supervisors.default.maxProcesses: unknown key. Did you mean max_pro"),
        ("supervisors.default.strategy = 'tyme'", "supervisors.default.strategy: must be 'wait'"),
        ("supervisors.defualt.tries = 3", "supervisors.defualt.queues: is missing. Did you mean supervisors.default"),
        ("supervisor.default.tries = 3", "supervisor: unknown key. Did you mean supervisors"),
    ],
)
def test_a_typo_is_caught_whichever_environment_is_in_use(refusal, env, line, said):
    assert f"environments.production.{said}" in refusal(BASE + line, env)


def test_only_the_environment_in_use_needs_its_variables(load, refusal):
    text = BASE + 'supervisors.default.max_processes = "${MOST}"\nstore.url = "${STORE}"'
    assert load(text, "local").store.url is None
    assert "environments.production.store.url: the environment variable STORE" in refusal(text, "production")


def test_a_variable_that_is_overridden_is_not_needed(load):
    assert load('[store]\nurl = "${STORE}"\n[environments.local]\nstore.url = "redis://a"', "local").store.url

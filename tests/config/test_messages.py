import contextlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from watchbill.core.config.connections import ConnectionSettings
from watchbill.core.config.schema import Config
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import ConfigError

POOL = '[supervisors.pool]\nqueues = ["a", "b"]\n'
RQ = '[connections.main]\nadapter = "rq"\n'


@pytest.mark.parametrize(
    ("text", "key", "said"),
    [
        (POOL + "maxProcesses = 3", "supervisors.pool.maxProcesses", "Did you mean max_processes?"),
        (POOL + "max_proceses = 3", "supervisors.pool.max_proceses", "Did you mean max_processes?"),
        (POOL + "max-processes = 3", "supervisors.pool.max-processes", "Did you mean max_processes?"),
        (POOL + "autoScalingStrategy = 'time'", "supervisors.pool.autoScalingStrategy", "Did you mean strategy?"),
        (POOL + "memory = 128", "supervisors.pool.memory", "max_memory_mb"),
        (POOL + "maxTime = 9", "supervisors.pool.maxTime", "max_age"),
        (POOL + "retry_after = 90", "supervisors.pool.retry_after", "lease"),
        (POOL + "lease = 90", "supervisors.pool.lease", "belongs in [connections.NAME]"),
        (POOL + "backoff = { bsae = 1 }", "supervisors.pool.backoff.bsae", "Did you mean base?"),
        (POOL + "backoff = [1, 'soon']", "supervisors.pool.backoff", "not a duration"),
        (POOL + "tries = true", "supervisors.pool.tries", "must be a number"),
        (POOL + "balance = 'off'", "supervisors.pool.balance", "'auto', 'simple' or false"),
        (POOL + "min_processes = 6", "supervisors.pool", "makes 12, which is above max_processes = 10"),
        (POOL + "fleet_max_processes = 1", "supervisors.pool", "above fleet_max_processes"),
        (POOL + "balance = 'simple'\nmin_processes = 0\nmax_processes = 1", "supervisors.pool", "cannot split"),
        (POOL + "connection = 'mian'", "supervisors.pool.connection", "Did you mean main?"),
        (POOL + "[connections.b]\nadapter = 'rq'", "supervisors.pool.connection", "several to choose from: main, b"),
        (POOL + "pool = 'threads'\ntimeout = 5", "supervisors.pool.timeout", '"threads"'),
        (POOL + "worker_args = ['-Psolo']", "supervisors.pool.worker_args", "use pool"),
        ("[supervisors.pool]\nqueue = ['a']", "supervisors.pool.queue", "Did you mean queues?"),
        ("[supervisors.pool]\nqueues = 'a'", "supervisors.pool.queues", "must be a list"),
        ("[supervisors.pool]\nqueues = ['a', '']", "supervisors.pool.queues[1]", "must not be empty"),
        ("[supervisors.pool]\nqueues = ['a', 'a']", "supervisors.pool.queues", "more than once"),
        pytest.param(
            f"[supervisors.pool]\nqueues = {[f'q{n}' for n in range(1001)]}",
            *("supervisors.pool.queues", "at most 1,000 queues, not 1,001"),
            id="too many queues",
        ),
        ("retry_after = 90", "connections.main.retry_after", "lease"),
        ("serializer = 'json'", "connections.main", 'serializer is only for adapter = "rq"'),
        ("timezone = 'Mars/Base'", "connections.main.timezone", "not a time zone"),
        ("[store]\nurl = 'amqp://guest@rabbit//'", "store.url", "must be a Redis"),
        ("[connections.b]\nadapter = 'rq'\nurl = 'amqp://rabbit'", "connections.b", "RQ runs only on Redis"),
        ("management_url = 'rabbit:15672'", "connections.main.management_url", "http://"),
        ("[jobs.billing.charge]\ntries = 2", "jobs.billing.charge", '[jobs."billing.charge"]'),
        ("[waits]\nmail.bulk = 2", "waits.mail", "needs quotes"),
        ("[jobs.'a.b']\nuses = ['bd']\n[downstreams.db]", 'jobs."a.b".uses', "Known: db"),
        ("[[alerts.rules]]\nname = 'a'\nwhen = 'depth > 1'\nseverty = 1", "alerts.rules[0].severty", "severity?"),
        ("[alert]", "alert", "Did you mean alerts?"),
        ("[path]", "path", "unknown key"),
        ("[environment]", "environment", "--env"),
    ],
)
def test_a_mistake_is_one_line_with_the_key_and_the_way_out(refusal, text, key, said):
    message = refusal(text)
    assert f": {key}: " in message
    assert said in message
    assert "\n" not in message


@pytest.mark.parametrize("pool", ["threads", "gevent"])
@pytest.mark.parametrize("line", ["fast_lane = true", "max_jobs = 5", "max_memory_mb = 90", "max_age = 9"])
def test_what_needs_processes_is_refused_in_other_pools(refusal, pool, line):
    assert f'{line.split()[0]}: cannot work with pool = "{pool}"' in refusal(f'{POOL}pool = "{pool}"\n{line}')


def test_celerys_options_are_refused_on_rq(refusal):
    assert "only for Celery" in refusal(POOL + 'pool = "gevent"', connection=RQ)
    assert "preload" in refusal('app = "shop"', connection=RQ)


def test_reuse_processes_is_accepted_on_celery_and_a_timeout_on_gevent(load):
    assert load(POOL + 'reuse_processes = true\npool = "gevent"\ntimeout = 5').supervisors["pool"].timeout == 5


def test_many_mistakes_are_cut_short(refusal):
    assert len(refusal(POOL + "".join(f"key{n} = 1\n" for n in range(5000))).splitlines()) == 12


@pytest.mark.parametrize(
    "text",
    [
        "url = 'redis://:hunter2@host:port/0'",
        "url = ':hunter2@host'",
        "url = ['redis://:hunter2@host']",
        "uri = 'redis://:hunter2@host'",
        "url = 'sqs://key:hunter2@'",
        "lease = 'redis://:hunter2@host'",
        "lease = '${DB_PASSWORD}'",
        "url = 'redis://:hunter2@host",
        "[alerts.slack]\nwebhook = 'https://hooks.slack.com/services/hunter2'",
    ],
)
def test_no_message_holds_a_secret(refusal, monkeypatch, text):
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    assert "hunter2" not in refusal(text)


KEYS = [
    *Config.model_fields,
    "environments",
    "environments.a.waits",
    *(f"connections.b.{key}" for key in ConnectionSettings.model_fields),
    *(f"supervisors.b.{key}" for key in SupervisorSettings.model_fields),
]
VALUES = [
    "{}",
    "{ a = 1 }",
    "{ a = {} }",
    "nan",
    "1979-05-27",
    *map(json.dumps, [-1, 1e300, "", "${", True, [], [[1]]]),
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
@given(st.sampled_from(KEYS), st.sampled_from(VALUES))
def test_any_value_in_any_key_loads_or_is_refused_in_words(load, key, value):
    lines = {"connections.b.adapter": '"rq"', "supervisors.b.queues": '["q"]', key: value}
    with contextlib.suppress(ConfigError):
        assert load("".join(f"{key} = {value}\n" for key, value in lines.items()), connection="").connections

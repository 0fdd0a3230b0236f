"""`init` carries a project's worker commands over, and lists what it could not."""

import os

import pytest

from watchbill.adapters.init.inspection import inspect_project
from watchbill.adapters.rq.worker.options import worker_options
from watchbill.core.config import env_file, load_config
from watchbill.core.errors import ConfigError

APP = """
from celery import Celery
app = Celery("shop", broker="redis://:hunter2@broker:7000/2")
"""
PRODUCER = """
from redis import Redis
from rq import Queue
queues = [Queue(name, connection=Redis("h")) for name in ("low", "high")]
"""


@pytest.fixture
def init(folder, monkeypatch):
    """The config as it is read back, and all the notes."""

    def init(files, *lines):
        folder.write(files)
        monkeypatch.chdir(folder.path)
        draft = inspect_project(folder.path, None, lines)
        (folder.path / "watchbill.toml").write_text(draft.text())
        notes = "\n".join([*draft.notes, *(note for found in draft.connections.values() for note in found.notes)])
        assert "hunter2" not in draft.text() + notes
        return load_config(folder.path / "watchbill.toml"), notes

    yield init
    env_file.export({})


def pools(config):
    return [(",".join(each.queues), each.max_processes) for each in config.supervisors.values()]


COMPOSE = """
x-worker: &worker
  command: rq worker never
  environment: {QUEUES: high low}
services:
  worker:
    <<: *worker
    command: >
      sh -c "wait-for db &&
      rq worker $$QUEUES"
    deploy: {replicas: 3}
    healthcheck: {test: [CMD, rq, info]}
"""
SCRIPT = """#!/bin/bash
# rq worker commented
echo "starting rq worker soon"
QUEUES="high low"
: "${N:=3}"
FOO=1 exec poetry run python -m rq.cli worker-pool \\
    -n "$N" $QUEUES "$@" >> worker.log 2>&1
"""


@pytest.mark.parametrize(
    "files",
    [
        {"Procfile": "web: gunicorn w\r\nworker: newrelic-admin run-program rq worker-pool -n 3 high low\r\n"},
        {"Procfile": "a: rq worker high low\nb: uv run rq worker high low\nc: rqworker high low"},
        {"compose.yaml": COMPOSE},
        {"docker-compose.yml": "services: {w: {entrypoint: [rq], command: [worker, high, low], scale: 3}}"},
        {"bin/worker": SCRIPT},
        {"w.sh": 'cat <<END\nIt\'s not rq worker x\nEND\nARGS=(-n 3\n  "high" low)\nrq worker-pool "${ARGS[@]}"'},
        {"w.service": '[Service]\nEnvironment="Q=high low" N=3\nExecStart=/srv/bin/rq worker-pool \\\n -n ${N} $Q'},
        {"etc/w.conf": "[program:w]\ncommand=/srv/bin/rq worker -n w%(process_num)02d\n  high low ; all\nnumprocs=3"},
        {"s.conf": "[program:w]\ncommand=/srv/app/run.sh\nnumprocs=3", "run.sh": "exec rq worker high low"},
        {"Dockerfile": 'FROM python\nCMD ["rq", "worker-pool", "--num-workers=3", "high", "low"]'},
        {"compose.dev.yml": "services: {w: {command: rq worker low}}", "Procfile": "w: rq worker-pool -n3 high low"},
    ],
    ids=" ".join,
)
def test_each_kind_of_file_gives_the_queues_their_order_and_the_processes(init, files):
    config, _ = init({"web.py": PRODUCER, **files})
    [supervisor] = config.supervisors.values()
    assert (supervisor.queues, supervisor.balance) == (("high", "low"), False)
    assert (supervisor.min_processes, supervisor.max_processes) == (3, 3)
    assert config.connections["main"].url == "redis://h:6379/0"


def test_a_second_way_to_start_the_workers_adds_no_process_to_a_queue(init):
    config, notes = init({"web.py": PRODUCER, "Procfile": "w: rq worker high", "dev.sh": "rq worker high low"})
    assert pools(config) == [("high", 1), ("low", 1)]
    assert "Left out how dev.sh serves high" in notes


def test_commands_with_different_serializers_each_alert_on_their_own_queues(init):
    config, _ = init({"web.py": PRODUCER, "Procfile": "a: rq worker high\nb: rq worker -S json low"})
    assert [each.serializer for each in config.connections.values()] == [None, "json"]
    assert [config.threshold(name, queue) for name in ("rq", "rq_2") for queue in ("high", "low")] == [60, 0, 0, 60]


def test_rq_classes_are_carried_over_and_the_rest_is_listed(init):
    line = (
        "rq worker -u redis://:hunter2@h/3 --serializer my.Json -w my.Worker -j my.Job --queue-class my.Queue "
        "--exception-handler my.a --exception-handler my.b --max-jobs 5 --burst --sentry-dsn https://hunter2@s "
        "--with-scheduler --max-idle-time 9 -P lib high"
    )
    config, notes = init({"lib/my.py": "", ".env": "REDIS_PASSWORD=x"}, line)
    connection = config.connections["main"]
    assert (connection.url, connection.pythonpath, connection.preload) == ("redis://:x@h/3", ("lib",), ())
    assert (connection.serializer, connection.exception_handlers) == ("my.Json", ("my.a", "my.b"))
    assert (connection.worker_class, connection.job_class, connection.queue_class) == (
        "my.Worker",
        "my.Job",
        "my.Queue",
    )
    assert (pools(config), config.supervisors["default"].max_jobs) == ([("high", 1)], 5)
    assert all(flag in notes for flag in ("--burst", "--sentry-dsn", "--max-idle-time"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "rq worker --results-ttl 86400 --disable-default-exception-handler -q --log-format '%(message)s !'",
            {"results_ttl": 86400, "disable_default_exception_handler": True, "quiet": True}
            | {"log_format": "%(message)s !"},
        ),
        ("rq worker --worker-ttl 90 --logging_level ERROR", {"worker_ttl": 90, "logging_level": "ERROR"}),
        ("rq worker-pool -n 2 -l ERROR", {"logging_level": "ERROR"}),
    ],
)
def test_an_rq_workers_options_are_carried_over(init, line, expected):
    config, notes = init({}, line)
    assert worker_options("default", config.supervisors["default"].worker_args) == expected
    assert "Not carried over" not in notes


def test_an_rq_settings_module_gives_the_queues_and_keeps_its_variable(init, folder):
    settings = "import os\nREDIS_URL = os.getenv('JOBS_URL', 'redis://h/1')\nQUEUES = 'b a'.split()"
    config, _ = init(
        {"conf/rq.py": settings, ".env": "JOBS_URL=redis://live"}, "rq worker -c conf.rq -w rq.SimpleWorker"
    )
    assert (pools(config), config.connections["main"].url) == ([("b,a", 1)], "redis://live")
    assert config.supervisors["default"].reuse_processes
    assert "live" not in (folder.path / "watchbill.toml").read_text()


def test_a_celery_workers_pool_and_limits_are_carried_over(init):
    script = "celery -A shop worker -P gevent -c 20 --time-limit 300 -Q a,b -B -O fair --odd=hunter2"
    config, notes = init({"shop.py": APP, "start.sh": script})
    supervisor = config.supervisors["default"]
    assert (pools(config), supervisor.pool, supervisor.worker_args) == ([("a,b", 20)], "gevent", ("--time-limit=300",))
    assert all(words in notes for words in ("start.sh", "--odd", "No worker command serves celery"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("gosu celery celery --app=shop worker -c ${WORKERS:-4}", [("celery", 4)]),
        ("celery -A shop worker --loglevel=info --concurrency=3 --queues=a", [("a", 3)]),
        ("celery worker -A shop.app --autoscale=8,2 -Q a,b -X b", [("a", 8)]),
        ("CELERY_WORKER_QUEUES=a CELERY_WORKER_CONCURRENCY=7 celery -A shop worker", [("a", 7)]),
        ("CELERY_WORKER_QUEUES=a celery -A shop worker -Q b -c 1", [("b", 1)]),
        ("python -m celery -A shop worker -P solo -c 9", [("celery", 1)]),
        ("celery -A shop multi start w1 w2 w3 -c 2 -Q:w1 mail -c:1 5 -Q:2-3 a,b", [("mail", 5), ("a,b", 4)]),
        ("celery -A shop worker -c1 -Qa & celery -A shop:app worker -c2 -Qb", [("a", 1), ("b", 2)]),
    ],
)
def test_celery_commands(init, line, expected):
    config, _ = init({"shop.py": APP, "web.py": PRODUCER}, line)
    assert (list(config.connections), pools(config)) == (["main"], expected)


@pytest.mark.parametrize("scaled", ["worker", "web"])
def test_a_count_in_a_compose_file_that_is_laid_over_another_is_named(init, scaled):
    over = f"services:\n  worker:\n    restart: always\n  {scaled}:\n    deploy:\n      replicas: 4\n"
    base = "services: {worker: {command: celery -A shop worker -c 1}}"
    _, notes = init({"shop.py": APP, "compose.yml": base, "compose.prod.yml": over})
    assert ("may run several copies" in notes) == (scaled == "worker")


def test_a_service_in_a_folder_of_its_own_keeps_its_paths(init):
    compose = "services: {w: {build: ./api, command: celery -A shop.app worker --logfile=logs/w.log}}"
    config, notes = init({"api/shop.py": APP, "compose.yml": compose})
    assert config.connections["main"].pythonpath == ("api",)
    assert config.supervisors["default"].worker_args == ("--logfile=api/logs/w.log",)
    assert "the working folder api" in notes


def test_a_worker_on_another_broker_gets_a_connection_of_its_own(init):
    config, _ = init({"shop.py": APP, "Procfile": "a: celery -A shop worker\nb: celery -A shop -b redis://o worker"})
    assert [each.url for each in config.connections.values()] == [None, "redis://o"]


def test_celerys_own_systemd_recipe(init):
    unit = """
        [Service]
        EnvironmentFile=/etc/conf.d/celery
        ExecStart=/bin/sh -c '${CELERY_BIN} -A $CELERY_APP multi start $NODES --pidfile=${PID} $OPTS'
        ExecStop=/bin/sh -c '${CELERY_BIN} multi stopwait $NODES'
    """
    settings = 'NODES="w1"\nCELERY_BIN=/bin/celery\nCELERY_APP=shop\nOPTS="-c 8 --max-memory-per-child=204800"'
    config, _ = init({"shop.py": APP, "deploy/c.service": unit, "deploy/conf.d/celery": settings})
    assert (pools(config), config.supervisors["default"].max_memory_mb) == ([("celery", 8)], 200)


@pytest.mark.parametrize("lines", [[], ["celery -A shop worker"]])
def test_the_applications_concurrency_and_order_are_obeyed(init, lines):
    settings = """
from kombu import Queue
app.conf.update(worker_concurrency=1, task_queues=[Queue("high"), Queue("low")], task_default_queue="low")
app.conf.broker_transport_options = {"queue_order_strategy": "priority"}
"""
    config, _ = init({"shop.py": APP + settings}, *lines)
    assert (pools(config), config.supervisors["default"].balance) == ([("high,low", 1)], False)


def test_a_failover_list_is_named(init):
    _, notes = init({"shop.py": APP.replace("7000/2", "7000/2;redis://:hunter2@spare")}, "celery -A shop worker")
    assert "failover list" in notes


def test_a_projects_own_rqworker_is_named(init, folder):
    folder.django('RQ_QUEUES = {name: {"URL": "redis://h"} for name in ("high", "default")}')
    files = {"shop/management/commands/rqworker.py": "", "Procfile": "w: python manage.py rqworker -v 2"}
    config, notes = init(files)
    assert (pools(config), config.connections["main"].url) == ([("high,default", 1)], None)
    assert "its own rqworker command, in shop/management/commands/rqworker.py" in notes


@pytest.mark.parametrize("line", ["celery -A shop beat", "gunicorn shop", "rq info", "celery -A shop worker -c"])
def test_a_command_that_starts_no_worker_is_refused(init, line):
    with pytest.raises(ConfigError, match="--from"):
        init({"shop.py": APP, "web.py": PRODUCER}, line)


CLIENT = "from rq import Queue\nfrom redis import from_url\nfrom conf import settings\n"
CLIENT += "Queue(connection=from_url(settings.redis_url))"


def test_a_settings_field_is_only_the_default_of_its_variable(init):
    settings = "class S(BaseSettings):\n    redis_url: str = 'redis://localhost'"
    config, _ = init({"web.py": CLIENT, "conf.py": settings, ".env": "REDIS_URL=redis://live"})
    assert config.connections["main"].url == "redis://live"


@pytest.mark.parametrize(
    "settings",
    [
        "class Dev: redis_url = 'redis://dev'\nclass Live: redis_url = 'redis://live'",
        "import os, dotenv\ndotenv.load_dotenv(f'.env.{STAGE}')\nredis_url = os.getenv('REDIS_URL', 'redis://dev')",
    ],
)
def test_an_unclear_redis_is_not_guessed(init, settings):
    with pytest.raises(ConfigError, match="REDIS_URL is not set"):
        init({"web.py": CLIENT, "conf.py": settings})


def test_a_bare_command_gets_no_default_redis_beside_a_variable_that_names_another(init):
    with pytest.raises(ConfigError, match="REDIS_URL is not set"):
        init({".env": "JOBS=redis://live"}, "rq worker")


def test_the_env_file_that_the_application_loads_is_the_one_read(init):
    settings = "import os, dotenv\ndotenv.load_dotenv('live.env')\nredis_url = os.getenv('REDIS_URL', 'redis://no')"
    files = {
        "web.py": CLIENT,
        "conf.py": settings,
        ".env": "REDIS_URL=redis://dev",
        "live.env": "REDIS_URL=redis://live",
    }
    assert init(files)[0].connections["main"].url == os.environ["REDIS_URL"] == "redis://live"


WORKER = "celery -A shop worker -c 1"
DATABASE = "django_celery_beat.schedulers:DatabaseScheduler"


@pytest.mark.parametrize(
    ("procfile", "lines", "sends", "scheduler", "said"),
    [
        (f"w: {WORKER} -B --scheduler django", [], True, DATABASE, "Set scheduler = true"),
        (
            f"w: {WORKER} -B\nb: celery -A shop beat -S {DATABASE}",
            [],
            False,
            DATABASE,
            "Left `celery beat` in Procfile",
        ),
        (f"w: {WORKER} -B --scheduler own.Scheduler", [], False, "own:Scheduler", "run `celery beat` by itself"),
        ("", [WORKER, "celery -A shop beat -S django"], True, DATABASE, "Stop that"),
        ("", ["rq worker", "rq cron jobs/cron.py -l DEBUG"], True, "jobs/cron.py", "Stop that"),
        ("", ["rq worker", "rq cron cron.py -u redis://other"], False, None, "Left `rq cron`"),
        ("w: rq worker\nc: rq cron cron.py", [], False, None, 'cron = "cron.py"'),
    ],
)
def test_a_scheduler_is_carried_over_only_where_it_ends_with_the_switch(init, procfile, lines, sends, scheduler, said):
    source = APP if "celery" in f"{procfile} {lines}" else PRODUCER
    config, notes = init({"shop.py": source, "Procfile": procfile}, *lines)
    main = config.connections["main"]
    assert (main.scheduler, main.beat_scheduler or main.cron, said in notes) == (sends, scheduler, True)

"""The application's worker settings are obeyed where the supervisor's table is silent, or refused by name."""

import logging
from types import SimpleNamespace

import pytest
from celery import Celery
from celery.utils.nodenames import worker_direct
from celery.worker.consumer import Consumer
from kombu.common import Broadcast
from support.looking import failed, only_celery
from support.waiting import until

from watchbill.adapters.celery.worker import settings
from watchbill.adapters.celery.worker.time_limits import time_limits
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import ConfigError
from watchbill.core.policies.policy import Policy

URL = "redis://one.invalid"


def job():
    pass


def app_with(**conf):
    app = Celery(broker=URL, set_as_current=False)
    app.conf.update(conf)
    return app


def complete(conf, **table):
    app, given = app_with(**conf), SupervisorSettings(queues=("b", "a"), **table)
    given = settings.with_pool(app, "pool", given)
    settings.check_application(app, "pool")
    app.select_queues(given.queues)
    node = SimpleNamespace(
        app=app,
        concurrency=app.conf.worker_concurrency or settings.cpu_count(),
        pool_start_method=app.conf.get("worker_pool_start_method", "fork"),
    )
    return settings.completed(node, "pool", given)


def ordered(strategy):
    return {"broker_transport_options": {"queue_order_strategy": strategy}}


@pytest.mark.parametrize(
    ("conf", "table", "expected"),
    [
        ({}, {}, {"max_processes": 10, "min_processes": 1, "balance": "auto", "pool": "prefork"}),
        ({"worker_concurrency": 1}, {}, {"max_processes": 1, "min_processes": 0}),
        ({"worker_concurrency": 30}, {}, {"max_processes": 30, "min_processes": 1}),
        ({"worker_concurrency": 1}, {"max_processes": 4}, {"max_processes": 4}),
        ({"worker_concurrency": 1}, {"min_processes": 2}, {"max_processes": 4, "min_processes": 2}),
        (ordered("priority"), {}, {"balance": False, "queues": ("b", "a")}),
        (ordered("sorted"), {}, {"balance": False, "queues": ("a", "b")}),
        (ordered("priority"), {"balance": "auto"}, {"balance": "auto"}),
        ({"worker_pool": "threads"}, {}, {"pool": "threads"}),
        ({"worker_pool": "solo"}, {"pool": "prefork"}, {"pool": "prefork"}),
    ],
)
def test_the_table_wins_and_the_app_fills_its_gaps(conf, table, expected):
    assert complete(conf, **table).model_dump(include=set(expected)) == expected


@pytest.mark.parametrize(
    ("conf", "named"),
    [
        *(({"worker_pool": pool}, f"worker_pool = '{pool}'") for pool in ("solo", "eventlet", "gevent", "my:Pool")),
        ({"worker_pool_start_method": "spawn"}, "worker_pool_start_method"),
        (ordered("shop.Cycle"), "queue_order_strategy"),
        ({"broker_url": f"{URL};redis://two.invalid"}, "broker_url that is a failover list"),
        ({"broker_url": [URL, "redis://two.invalid"]}, "broker_url that is a failover list"),
        ({"task_queues": [Broadcast("a")]}, "a is a broadcast queue"),
        *(
            ({"worker_consumer": type("Mine", (Consumer,), {method: print})}, f"Mine.{method} .* worker_consumer")
            for method in settings.REFUSED_CONSUMER_METHODS
        ),
    ],
)
def test_what_cannot_be_obeyed_is_refused_by_name(conf, named):
    with pytest.raises(ConfigError, match=named):
        complete(conf)


VALUES = {"pool": "threads", "detach": None, "beat": None, "purge": None}


@pytest.mark.parametrize("option", settings.REFUSED_OPTIONS)
def test_a_refused_option_is_named(option):
    flag, value = f"--{option.replace('_', '-')}", VALUES.get(option, "2")
    with pytest.raises(ConfigError, match=f"worker_args: {flag} "):
        settings.read_options(app_with(), "pool", (flag, value) if value else (flag,))


def test_a_variable_for_an_option_that_is_the_supervisors_is_named_and_not_obeyed(caplog, monkeypatch):
    monkeypatch.setattr(settings, "log", logging.getLogger("settings"))
    monkeypatch.setenv("CELERY_WORKER_PURGE", "1")
    assert not settings.read_options(app_with(), "pool", ())["purge"]
    assert "CELERY_WORKER_PURGE has no effect" in caplog.text


@pytest.mark.parametrize("hook", ["Strategy", "Request"])
def test_a_strategy_or_request_that_cannot_be_loaded_is_refused(hook):
    app = app_with()
    app.task(name="shop.job", shared=False, **{hook: "no_such_module:thing"})(job)
    with pytest.raises(ConfigError, match=f"the {hook} of shop.job"):
        settings.check_tasks(app, "pool")


def test_a_setting_with_no_effect_is_named_in_the_log(caplog, monkeypatch):
    monkeypatch.setattr(settings, "log", logging.getLogger("settings"))
    caplog.set_level(logging.INFO)
    complete({"worker_prefetch_multiplier": 1})
    assert caplog.messages == ["pool: worker_prefetch_multiplier has no effect: nothing is prefetched"]


@pytest.mark.parametrize(
    ("own", "policy", "expected"),
    [
        ({}, Policy(timeout=1), (1, 4)),
        ({}, Policy(), (500, 600)),
        ({"time_limit": 20, "soft_time_limit": 10}, Policy(timeout=1), (10, 20)),
        ({"soft_time_limit": 10}, Policy(timeout=1), (10, 13)),
        ({"time_limit": 20}, Policy(timeout=1, own=frozenset({"timeout"})), (1, 4)),
    ],
)
def test_a_supervisors_timeout_beats_the_apps_limits_but_not_the_tasks(own, policy, expected):
    app = app_with(task_time_limit=600, task_soft_time_limit=500)
    task = app.task(name="shop.job", shared=False, **own)(job)
    request = SimpleNamespace(app=app, task=task, time_limits=(task.time_limit, task.soft_time_limit))
    assert time_limits(request, policy, SimpleNamespace(time_limit=600, soft_time_limit=500), 3)[:2] == expected


@only_celery
def test_run_refuses_before_it_takes_a_job(site):
    site.celery_conf = {"broker_url": [site.url, site.url.removesuffix("0") + "1"]}
    site.configure(max_processes=1)
    site.send("quick", "waits")
    answer = site.run("watchbill", "run")
    assert (answer.returncode, site.redis.llen("q")) == (2, 1)
    assert "failover list" in answer.stderr


@only_celery
def test_one_process_serves_two_queues_and_the_nodes_own(site):
    site.celery_conf = {"worker_concurrency": 1, "worker_direct": True, "task_time_limit": 600}
    site.configure(queues=["q", "other"], timeout=1, worker_args=["--hostname=one@site"])
    site.start()
    for queue in ("q", "other", worker_direct("one@site")) * 2:
        site.send("sleep", "short", 0.1, queue=queue)
    until(lambda: len(site.tags("end")) == 6)
    spans = sorted((row["at"], row["event"]) for event in ("start", "end") for row in site.events(event))
    assert [event for _, event in spans] == ["start", "end"] * 6
    site.send("sleep", "long", 500)
    assert [job.reason for job in until(lambda: failed(site))] == ["timeout"]

"""Every option of `rq worker`, and every method of RQ's classes, is obeyed, irrelevant or refused."""

import functools
from itertools import combinations

import pytest
import rq
import wrapt
from redis import Redis
from rq import worker as workers
from rq.cli import main

from watchbill.adapters.rq.queues.keys import changed_keys
from watchbill.adapters.rq.worker import options, overrides
from watchbill.adapters.rq.worker.overrides import Overrides
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import ConfigError

STOCK_WORKERS = [
    value for value in vars(workers).values() if isinstance(value, type) and issubclass(value, workers.BaseWorker)
]
STOCK = {"Worker": rq.Worker, "Job": rq.job.Job, "Queue": rq.Queue}
REFUSED = frozenset().union(*overrides.REFUSED.values())
INSTALLED = {
    f"{kind}.{name}"
    for kind, classes in {"Worker": STOCK_WORKERS, "Job": [rq.job.Job], "Queue": [rq.Queue]}.items()
    for cls in classes
    for name in overrides.methods(cls)
}


def queue_of(queue_class=rq.Queue, job_class=rq.job.Job):
    return queue_class("q", connection=Redis(unix_socket_path="unused"), job_class=job_class)


def overriding(method):
    kind, _, name = method.partition(".")
    stock = getattr(STOCK[kind], name)
    own = property(lambda self: stock.fget(self)) if isinstance(stock, property) else None
    classes = {**STOCK, kind: type("Own", (STOCK[kind],), {name: own or (lambda *a, **k: stock(*a, **k))})}
    return Overrides(classes["Worker"], [queue_of(classes["Queue"], classes["Job"])])


def test_every_method_is_in_exactly_one_class():
    classes = overrides.OBEYED, overrides.IRRELEVANT, REFUSED
    assert len(INSTALLED) > 150
    assert INSTALLED.difference(*classes) == set()
    assert [one & other for one, other in combinations(classes, 2)] == [set()] * 3


def test_every_option_is_in_exactly_one_class():
    installed = [option.name for option in main.commands["worker"].params]
    classed = [*options.OBEYED, *options.IRRELEVANT, *options.REFUSED]
    assert len(installed) > 20
    assert [name for name in installed if classed.count(name) != 1] == []


def test_a_refused_option_is_named():
    for option in main.commands["worker"].params:
        if option.name in options.REFUSED:
            words = (option.opts[0], *([] if getattr(option, "is_flag", True) else ["1"]))
            with pytest.raises(ConfigError, match=f"{option.opts[0]} cannot be used here"):
                options.worker_options("pool", words)
    assert options.worker_options("pool", ("--results-ttl", "5", "-q")) == {"results_ttl": 5, "quiet": True}


def test_a_refused_method_is_named_and_no_other_is():
    for method in sorted(INSTALLED):
        kind, _, name = method.partition(".")
        if hasattr(STOCK[kind], name):
            found = overriding(method)
            assert method in found
            if method in REFUSED:
                with pytest.raises(ConfigError, match=rf"Own\.{name} would never be called"):
                    found.refuse_what_is_not_called("here")
            else:
                found.refuse_what_is_not_called("here")


def shortcuts(found):
    return {name for name in ("loading", "starting", "queueing", "recording") if getattr(found, f"plain_{name}")}


@pytest.mark.parametrize(
    ("method", "given_up"),
    [
        ("Worker.perform_job", set()),
        ("Worker.execute_job", {"loading"}),
        ("Job.fetch", {"loading"}),
        ("Worker.prepare_job_execution", {"starting"}),
        ("Job.heartbeat", {"starting"}),
        ("Worker.handle_job_success", {"recording"}),
        ("Job.save", {"queueing", "recording"}),
    ],
)
def test_a_shortcut_steps_aside_only_for_what_it_skips(method, given_up):
    assert shortcuts(Overrides(rq.Worker, [queue_of()])) - shortcuts(overriding(method)) == given_up


@pytest.mark.parametrize("worker", STOCK_WORKERS)
def test_rqs_own_workers_keep_every_shortcut(worker):
    found = Overrides(worker, [queue_of()])
    assert len(shortcuts(found)) == 4
    found.refuse_what_is_not_called("here")


@pytest.mark.parametrize("by", ["functools", "wrapt"])
def test_a_patch_counts_as_an_override(monkeypatch, by):
    stock = rq.job.Job.save
    patches = {
        "functools": functools.wraps(stock)(lambda *args: stock(*args)),
        "wrapt": wrapt.FunctionWrapper(stock, lambda call, _, args, kwargs: call(*args, **kwargs)),
    }
    monkeypatch.setattr(rq.job.Job, "save", patches[by])
    assert "Job.save" in Overrides(rq.Worker, [queue_of()])


def test_a_worker_class_completes_its_supervisor():
    def completed(worker, **given):
        settings = options.completed("pool", SupervisorSettings(queues=("a", "b"), **given), worker)
        return settings.timeout_grace, settings.reuse_processes

    assert (completed(workers.RoundRobinWorker), completed(rq.SimpleWorker)) == ((60, False), (60, True))
    assert completed(rq.SimpleWorker, timeout_grace=3, reuse_processes=False) == (3, False)
    with pytest.raises(ConfigError, match="RandomWorker serves them in turn"):
        completed(workers.RandomWorker, balance=False)


def test_a_key_that_is_not_a_name_between_fixed_parts_is_refused():
    class Sharded(rq.job.Job):
        key = property(lambda job: f"jobs:{len(job.id)}:{job.id}")

    assert changed_keys(queue_of(), rq.Worker) == {}
    with pytest.raises(ConfigError, match="the job key"):
        changed_keys(queue_of(job_class=Sharded), rq.Worker)

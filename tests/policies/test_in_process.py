"""Direct calls, steps, eager mode and the switch for users' own tests."""

import asyncio
import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from celery import Celery, chain
from celery.exceptions import SoftTimeLimitExceeded
from rq import Queue
from rq.job import Job
from support.guarding import config_of

import watchbill
from watchbill.adapters.celery.attempt.results import ResultSerializer
from watchbill.adapters.decorators import context_lookup
from watchbill.adapters.projects import current
from watchbill.adapters.projects.opening import open_project
from watchbill.adapters.workers import results
from watchbill.core.errors import UnreachableError

charges = []


@watchbill.idempotent("charge:{account}")
@watchbill.policy(tries=3, dont_retry_on=PermissionError)
def charge(account, faults=()):
    charges.append(watchbill.current_key())
    if len(charges) <= len(faults):
        raise faults[len(charges) - 1]
    return {"receipt": len(charges)}


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    charges.clear()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(current, "_project", None)
    context_lookup._eager_rules.cache_clear()


@pytest.fixture(params=["redis", "memory"])
def anywhere(request):
    if request.param == "redis":
        current.use_project(open_project(config_of(request.getfixturevalue("server").url)))
    with watchbill.testing.in_memory() if request.param == "memory" else contextlib.nullcontext():
        yield


def test_direct_calls_from_many_threads_run_once(anywhere):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(charge, [1] * 16)) == [{"receipt": 1}] * 16
    assert charges == ["charge:1"]
    assert watchbill.current_key() is None


def test_a_direct_call_with_nowhere_to_keep_its_key_does_not_run():
    with pytest.raises(watchbill.ConfigError, match="in_memory"):
        charge(1)
    assert charges == []


def test_a_direct_call_without_redis_does_not_run(server, monkeypatch):
    monkeypatch.setattr(context_lookup, "DIRECT_WAIT_LIMIT", 0)
    current.use_project(open_project(config_of(server.url)))
    server.stop()
    with pytest.raises(UnreachableError):
        charge(1)
    assert charges == []


def test_an_interrupted_call_is_in_doubt_until_someone_decides(anywhere):
    with pytest.raises(KeyboardInterrupt):
        charge(1, [KeyboardInterrupt])
    with pytest.raises(watchbill.RefusedError, match="charge:1"):
        charge(1)
    watchbill.decide("charge:1", happened=False)
    assert charge(1) == {"receipt": 2}


def test_async_functions_wait_for_each_other_without_blocking_the_loop(anywhere):
    @watchbill.idempotent("slow:{account}")
    async def slow(account):
        charges.append(watchbill.current_key())
        await asyncio.sleep(0.02)
        return account

    async def together():
        return await asyncio.gather(slow(1), slow(1), slow(2))

    assert asyncio.run(together()) == [1, 1, 2]
    assert charges == ["slow:1", "slow:2"]


def test_a_job_that_calls_itself_is_guarded_at_each_level(anywhere):
    @watchbill.idempotent("level:{n}")
    def descend(n, step=1):
        charges.append(n)
        return n and descend(n - step, step)

    descend(1)
    descend(2)
    assert charges == [1, 0, 2]
    with pytest.raises(watchbill.RefusedError, match="another key"):
        descend(5, 0)


def test_a_step_that_is_done_is_skipped_and_the_rest_runs(anywhere):
    tracer, skipped = sys.gettrace(), []
    for attempt in range(3):
        step = watchbill.once("mail:1")
        with contextlib.suppress(OSError), step:
            charges.append(watchbill.current_key())
            if attempt == 0:
                raise OSError
        skipped.append(step.skipped)
    assert (charges, skipped) == (["mail:1"] * 2, [False, False, True])
    assert sys.gettrace() is tracer


def test_a_step_that_cannot_be_skipped_fails_loudly(anywhere):
    def step():
        with contextlib.ExitStack() as stack:
            stack.enter_context(watchbill.once("mail:1"))
            charges.append("sent")

    step()
    with pytest.raises(watchbill.RefusedError, match="plain"):
        step()
    assert charges == ["sent"]


@pytest.mark.parametrize("cause", [SoftTimeLimitExceeded(), ExceptionGroup("tasks", [SoftTimeLimitExceeded()])])
def test_a_timeout_in_a_step_leaves_it_in_doubt_even_when_disguised(anywhere, cause):
    with pytest.raises(OSError), watchbill.once("mail:1"):
        raise OSError from cause
    with pytest.raises(watchbill.RefusedError), watchbill.once("mail:1"):
        charges.append("sent")
    assert charges == []


def test_run_applies_tries_and_dont_retry_on_without_redis():
    assert watchbill.testing.run(charge, 1, [OSError, OSError]) == {"receipt": 3}
    charges.clear()
    with pytest.raises(PermissionError):
        watchbill.testing.run(charge, 1, [PermissionError])
    assert len(charges) == 1


def test_in_memory_applies_the_tables_of_a_config(tmp_path):
    def plain(account):
        charges.append(account)

    config = tmp_path / "other.toml"
    config.write_text(
        '[connections.main]\nadapter = "rq"\nurl = "redis://unused.invalid"\n'
        '[jobs."*.plain"]\nidempotency_key = "{account}"\n'
    )
    with watchbill.testing.in_memory(config):
        for account in (1, 1, 2):
            watchbill.testing.run(plain, account)
    assert charges == [1, 2]


def test_eager_celery_needs_no_redis():
    app = Celery(broker="redis://unused.invalid", set_as_current=False)
    app.conf.task_always_eager = True

    @app.task(bind=True, shared=False)
    @watchbill.idempotent("bound:{account}:{dispatched_at:%Y}", on_mismatch="fail")
    @watchbill.policy(tries=2)
    def bound(self, account):
        charges.append(self.request.retries)
        if not self.request.retries:
            raise OSError
        return account

    assert chain(bound.s(7), bound.s()).delay().get() == 7
    assert bound(7) == 7
    assert charges == [0, 1]


def test_apply_in_production_uses_the_brokers_redis(server):
    task = Celery(broker=server.url, set_as_current=False).task(charge, shared=False)
    assert task.apply((1,)).get() == task(1) == {"receipt": 1}
    assert server.client.exists("watchbill:guards:key:charge:1")


def test_synchronous_rq_uses_its_redis_if_it_is_real(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "billing", sys.modules[__name__])
    queue = Queue(is_async=False, connection=server.client)
    assert [queue.enqueue("billing.charge", 1).return_value() for _ in range(2)] == [{"receipt": 1}] * 2
    mocked = [Job.create("billing.charge", (1,), connection=MagicMock()).perform() for _ in range(2)]
    assert mocked == [{"receipt": 2}] * 2


def test_a_client_behind_a_proxy_is_not_taken_for_a_fake(server, monkeypatch):
    class Traced:
        def __getattr__(self, name):
            return getattr(server.client, name)

    monkeypatch.setitem(sys.modules, "billing", sys.modules[__name__])
    Job.create("billing.charge", (1,), connection=Traced()).perform()
    assert server.client.exists("watchbill:guards:key:charge:1")


def test_a_second_key_is_refused_and_not_dropped():
    with pytest.raises(watchbill.ConfigError, match="only one"):
        watchbill.idempotent("other:{account}")(charge)


def test_a_model_and_the_dict_that_it_is_sent_as_have_one_key():
    @watchbill.idempotent("order:{order.id}")
    def pay(order):
        charges.append(watchbill.current_key())

    with watchbill.testing.in_memory():
        pay({"id": 7})
        pay(SimpleNamespace(id=7))
    assert charges == ["order:7"]


def test_a_result_keeps_its_types_and_is_never_unpickled_against_the_apps_will():
    plain, pickling = Celery(set_as_current=False), Celery(set_as_current=False)
    pickling.conf.result_serializer = "pickle"
    value = {"at": datetime(2026, 1, 1, tzinfo=UTC)}
    for app in (plain, pickling):
        assert results.loads(results.dumps(value, ResultSerializer(app)), ResultSerializer(app)) == value
    with pytest.raises(Exception, match="Refusing to deserialize"):
        results.loads(results.dumps(value, ResultSerializer(pickling)), ResultSerializer(plain))
    assert results.dumps(object()) is None

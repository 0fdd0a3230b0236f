"""What a Celery application, and the workers that answer its remote control, say of themselves."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

from celery import Celery
from kombu.exceptions import KombuError, VersionMismatch
from redis import Redis, RedisError

from watchbill.adapters.celery.application import load_app
from watchbill.adapters.celery.own_worker.install import is_installed
from watchbill.adapters.celery.routes import listed_queues, queue_name, routed_queues
from watchbill.adapters.celery.transports.amqp.transport import AmqpTransport
from watchbill.adapters.celery.transports.amqp.watching.doctor import examine_management, examine_queues
from watchbill.adapters.celery.transports.amqp.watching.stock_workers import StockWorkers
from watchbill.adapters.celery.transports.redis.address import broker_urls, point_at
from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.adapters.celery.transports.redis.unacked import Unacked
from watchbill.adapters.load import jobs as load_jobs
from watchbill.adapters.protocol.facts import AppFacts, Job, Worker
from watchbill.adapters.protocol.finding import Finding
from watchbill.core.project import Project
from watchbill.core.waits.reader import Allowance

VISIBILITY_TIMEOUT = 3600  # kombu's default
CONSUMER_TIMEOUT = 1800  # RabbitMQ's default; it does not tell clients its setting
REPLY_TIMEOUT = 1.5


def gather(project: Project, connection: str, filled: list[str]) -> AppFacts:
    transport = cast(CeleryTransport | AmqpTransport, project.connections[connection].transport)
    app = load_app(project.config, connection) if project.config.connections[connection].app else None
    if isinstance(transport, AmqpTransport):
        found = AppFacts(workers=_workers(StockWorkers(transport).inspect, app))
        found.findings += examine_management(transport)
    else:
        found = AppFacts(workers=_workers_on_redis(project.redis(connection), transport, app))
    if app is None:
        return found
    tasks = [task for name, task in app.tasks.items() if not name.startswith(("celery.", "watchbill."))]
    found.jobs, found.complete = [_job(app, task) for task in tasks], True
    found.routed, found.declared = routed_queues(app), listed_queues(app)
    found.stock_pool = _pool_name(app.conf.worker_pool)
    if isinstance(transport, AmqpTransport):
        found.findings += examine_queues(transport, app, project.config.supervised_queues(connection))
        found.consumer_timeout = CONSUMER_TIMEOUT
        return found
    found.findings += _examine_client(app)
    found.visibility_timeout = app.conf.broker_transport_options.get("visibility_timeout") or VISIBILITY_TIMEOUT
    found.other_brokers = 0 if transport.endpoint.sentinels else len(broker_urls(app)[1:])
    now = project.store.now()
    taken = Unacked(transport, project.redis(connection)).read(now, Allowance.of_sample(thorough=False))
    found.longest_countdown = max((one.info.due - one.at for one in taken if one.info.due), default=0)
    return found


def own_findings() -> list[Finding]:
    return []


def _examine_client(app: Any) -> list[Finding]:
    """Watchbill reads Redis without kombu, so nothing else here shows that kombu refuses the installed redis-py."""
    with contextlib.suppress(RedisError, KombuError, OSError), app.connection_for_write() as connection:
        try:
            connection.channel().close()
        except VersionMismatch as error:
            message = f"Celery can neither send nor take jobs. {error}."
            fix = "Upgrade redis, or pin an older kombu."
            return [Finding(code="broker_client", severity="error", message=message, fix=fix)]
    return []


def _job(app: Any, task: Any) -> Job:
    options = getattr(task, "retry_kwargs", None) or {}
    retries = options.get("max_retries", task.max_retries) if getattr(task, "autoretry_for", None) else 0
    retries = 100 if retries is None else retries  # without end
    backoff = getattr(task, "retry_backoff", False)
    if backoff:
        delay = min(getattr(task, "retry_backoff_max", 600), float(backoff) * 2 ** min(retries - 1, 100))
    else:
        delay = options.get("countdown", task.default_retry_delay) or 0
    return Job(
        task.name,
        task.run,
        _route(app, task),
        task.time_limit or app.conf.task_time_limit,
        task.soft_time_limit or app.conf.task_soft_time_limit,
        bool(task.acks_late),
        retries,
        delay if retries else 0,
        jitter=bool(backoff and getattr(task, "retry_jitter", True)),
    )


def _route(app: Any, task: Any) -> str | None:
    """None for a task with no route of its own, since its callers may name any queue."""
    with contextlib.suppress(Exception):  # a router may need the call's arguments
        return queue_name(getattr(task, "queue", None) or app.amqp.router.lookup_route(task.name, (), {}, {}, task))
    return None


def _pool_name(pool: object) -> str:
    return next((name for name in ("solo", "thread", "gevent", "eventlet") if name in str(pool)), "prefork")


def _workers_on_redis(redis: Redis, transport: CeleryTransport, app: Any) -> list[Worker]:
    """Asked through an app of our own, which accepts only JSON whatever the user's accepts."""
    with contextlib.suppress(RedisError, KombuError), Celery(set_as_current=False, fixups=[]) as asker:
        if not redis.pubsub_numpat():
            return []  # nobody listens
        own = app.conf.broker_transport_options if app else {}
        fanout = {key: value for key, value in own.items() if key.startswith("fanout_")}
        asker.conf.broker_transport_options = {**fanout, "global_keyprefix": transport.key_prefix, "sep": transport.sep}
        asker.conf.control_exchange = app.conf.control_exchange if app else "celery"
        point_at(asker, transport.endpoint)
        return _workers(lambda what, to: getattr(asker.control.inspect(to, timeout=REPLY_TIMEOUT), what)() or {}, app)
    return []


def _workers(ask: Callable[[str, list[str] | None], dict[str, Any]], app: Any) -> list[Worker]:
    answers = ask("active_queues", None)
    if not (names := [name for name in answers if not name.startswith("watchbill")]):
        return []
    stats, tasks = ask("stats", names), ask("registered", names)
    return [_worker(name, answers[name], stats.get(name, {}), _installed(tasks.get(name), app)) for name in names]


def _installed(tasks: list[str] | None, app: Any) -> bool:
    """The worker's own answer comes first: it may have been started before the app called `watchbill.install`."""
    if tasks is None:
        return app is not None and is_installed(app)
    return any(task.startswith(load_jobs.__name__) for task in tasks)


def _worker(name: str, queues: list[dict[str, Any]], stats: dict[str, Any], installed: bool) -> Worker:
    pool = stats.get("pool", {})
    size = pool.get("max-concurrency") or 1
    prefetch = stats.get("prefetch_count", size) or 1 << 16  # 0 is no limit
    served = tuple(queue["name"] for queue in queues)
    return Worker(name, served, installed, _pool_name(pool.get("implementation")), max(0, prefetch - size))

"""The queues that a Celery application names in its settings and on its tasks."""

from collections.abc import Iterator, Mapping
from typing import Any

from watchbill.adapters.celery.transports.amqp.address import uses_amqp


def declared_queues(app: Any) -> tuple[str, ...]:
    names = [app.conf.task_default_queue, *listed_queues(app), *routed_queues(app)]
    return tuple(dict.fromkeys(filter(None, names)))


def listed_queues(app: Any) -> list[str]:
    """Those of task_queues, less broadcasts, which are not lists."""
    queues = app.conf.task_queues or ()
    if isinstance(queues, Mapping):
        return list(queues)
    return [queue.name for queue in queues if getattr(queue.exchange, "type", None) != "fanout"]


def routed_queues(app: Any) -> list[str]:
    """Those that task_routes, a task's `queue=` or the beat schedule sends jobs to. Router functions are not run."""
    tasks = app.tasks.values() if app.finalized else ()
    targets = [
        *(route for _, route in _static_routes(app.conf.task_routes)),
        *(getattr(task, "queue", None) for task in tasks),
        *(entry.get("options") for entry in (app.conf.beat_schedule or {}).values()),
    ]
    return list(dict.fromkeys(filter(None, map(queue_name, targets))))


def queues_by_job(app: Any) -> dict[str, str]:
    """From a job's name, or a pattern of task_routes, to its queue. The first that matches a job is Celery's choice."""
    own = ((name, getattr(task, "queue", None)) for name, task in app.tasks.items())
    found: dict[str, str] = {}
    for pattern, target in [*own, *_static_routes(app.conf.task_routes)]:
        if isinstance(pattern, str) and (queue := queue_name(target)):
            found.setdefault(pattern, queue)
    return found


def queue_name(target: Any) -> str | None:
    """From a name, a kombu Queue, or a route that holds either."""
    if isinstance(target, Mapping):
        target = target.get("queue")
    name = getattr(target, "name", target)
    return name if isinstance(name, str) else None


def way_back(app: Any, queue: str) -> dict[str, str]:
    """Options for a retry. On Redis, Celery drops one that it sends through a topic exchange it has not declared."""
    exchange = getattr(app.amqp.queues.get(queue), "exchange", None)
    dropped = getattr(exchange, "type", None) == "topic" and not uses_amqp(app)
    return {"queue": queue, "exchange": "", "routing_key": queue} if dropped else {}


def _static_routes(routers: Any) -> Iterator[tuple[Any, Any]]:
    for router in routers if isinstance(routers, list | tuple) else [routers]:
        if isinstance(router, Mapping):
            yield from router.items()
        elif isinstance(router, list | tuple):
            yield from router

"""RQ and django-rq producers. The Job is built at the call, and nothing about it is written until the commit."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from typing import Any
from weakref import WeakValueDictionary

from watchbill.adapters.commit.pending import DispatchError, Join, Pending
from watchbill.adapters.commit.transactions import FEATURE, open_transactions, track_transactions
from watchbill.adapters.loading.patching import Args, Kwargs, on_import, wrap

_EVERY_SERVER = ()
_servers: set[tuple[object, ...]] = set()
_unsent: WeakValueDictionary[str, Any] = WeakValueDictionary()


def defer_rq(target: Any = None) -> None:
    """Make dispatches wait for the open transaction: on the Redis of this Queue or client, or with None on any."""
    from rq import Queue

    track_transactions()
    _patch_rq()
    client = target.connection if isinstance(target, Queue) else target
    _servers.add(_EVERY_SERVER if client is None else _server_of(client))


@cache
def _patch_rq() -> None:
    from rq import Queue

    wrap(Queue, "enqueue_job", partial(_enqueue_one, 1))
    wrap(Queue, "schedule_job", partial(_enqueue_one, 2))
    wrap(Queue, "enqueue_many", _enqueue_many)
    on_import("django_rq.queues", lambda queues: wrap(queues.DjangoRQ, "enqueue_call", _django_enqueue), FEATURE)


def _server_of(client: Any) -> tuple[object, ...]:
    """By address, since django-rq and many applications make a new client for each dispatch."""
    pool = client.connection_pool
    options = pool.connection_kwargs
    place = getattr(pool, "service_name", None) or options.get("path")
    return place or (options.get("host", "localhost"), int(options.get("port", 6379))), int(options.get("db") or 0)


def _transactions_for(queue: Any) -> list[Join]:
    """A queue with is_async=False runs the job here and now, inside the transaction."""
    transactions = open_transactions() if queue.is_async else []
    if transactions and (_EVERY_SERVER in _servers or _server_of(queue.connection) in _servers):
        return transactions
    return []


def _django_enqueue(enqueue_call: Any, queue: Any, args: Args, kwargs: Kwargs) -> Any:
    """django-rq's own deferral returns no job and reads the arguments late, so go round it."""
    return (queue.original_enqueue_call if _transactions_for(queue) else enqueue_call)(*args, **kwargs)


def _enqueue_one(pipeline_position: int, enqueue: Any, queue: Any, args: Args, kwargs: Kwargs) -> Any:
    transactions = _transactions_for(queue)
    if not transactions:
        return enqueue(*args, **kwargs)
    job = args[0] if args else kwargs["job"]
    pipeline = args[pipeline_position] if len(args) > pipeline_position else kwargs.get("pipeline")
    if pipeline is not None and job.enqueued_at is not None:
        return enqueue(*args, **kwargs)  # a worker is recording a retry or a repeat
    # The caller's pipeline will have run by the commit.
    args = tuple(None if position == pipeline_position else value for position, value in enumerate(args))
    kwargs = {name: value for name, value in kwargs.items() if name != "pipeline"}
    _defer([job], partial(enqueue, *args, **kwargs), transactions)
    return job


def _enqueue_many(enqueue_many: Any, queue: Any, args: Args, kwargs: Kwargs) -> Any:
    transactions = _transactions_for(queue)
    if not transactions:
        return enqueue_many(*args, **kwargs)
    given = dict(zip(("job_datas", "pipeline", "group_id"), args, strict=False)) | kwargs
    independent: list[tuple[Any, bool]] = []
    dependent: list[tuple[Any, bool]] = []
    for data in given["job_datas"]:
        fields = data._asdict()
        at_front = fields.pop("at_front")
        job = _capture(queue.create_job(**fields, group_id=given.get("group_id")))
        (dependent if data.depends_on else independent).append((job, at_front))
    jobs = [job for job, _ in independent + dependent]
    if len({job.id for job in jobs}) < len(jobs):
        raise ValueError("A job id appears more than once in enqueue_many()")
    if independent:
        _defer([job for job, _ in independent], partial(_send_batch, queue, independent), transactions)
    for entry in dependent:
        _defer([entry[0]], partial(_send_batch, queue, [entry]), transactions)
    return jobs


def _send_batch(queue: Any, batch: list[tuple[Any, bool]]) -> None:
    from rq.group import Group

    with queue.connection.pipeline() as pipeline:
        pipeline.sadd(queue.redis_queues_keys, queue.key)
        for job, at_front in batch:
            if job._dependency_ids:  # RQ needs a pipeline of its own to watch them
                queue.enqueue_job(job, at_front=at_front)
            else:  # as in its own enqueue_many: RQ 2.0's enqueue_job cannot share a pipeline
                queue._enqueue_job(job, pipeline=pipeline, at_front=at_front)
            if job.group_id:  # RQ sweeps ids without a job out of their group, and may have done so by now
                pipeline.sadd(Group.get_key(job.group_id), job.id)
                pipeline.sadd(Group.REDIS_GROUP_KEY, job.group_id)
        pipeline.execute()


def _capture(job: Any) -> Any:
    job.data  # noqa: B018 - serializes the arguments and keeps the result
    return job


def _defer(jobs: list[Any], send: Callable[[], object], transactions: list[Join]) -> None:
    parents: list[Any] = [parent for job in jobs for job_id in job._dependency_ids if (parent := _unsent.get(job_id))]
    for job in jobs:
        _capture(job).meta = deepcopy(job.meta)
        _unsent[job.id] = job

    def send_all() -> None:
        # RQ takes a dependency that does not exist for one that has finished.
        if missing := [parent.id for parent in parents if parent.id in _unsent]:
            raise DispatchError(f"It depends on {', '.join(missing)}, which was not sent")
        send()
        for job in jobs:
            _unsent.pop(job.id, None)

    Pending({job.id: job.func_name for job in jobs}, send_all, transactions)

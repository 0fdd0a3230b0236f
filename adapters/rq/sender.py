"""Putting a synthetic job on a queue, through RQ's own producer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from watchbill.adapters.load import jobs
from watchbill.adapters.protocol.framework import Send
from watchbill.adapters.rq.application import load_app
from watchbill.core.project import Project
from watchbill.core.scaling.capacity.traffic import OUTAGE_RETRIES, OUTAGE_RETRY_S


@contextmanager
def sender(project: Project, connection: str) -> Iterator[Send]:
    application, redis = load_app(project.config, connection), project.redis(connection)

    from rq import Retry  # only now, since RQ reads its key prefix on import

    def send(queue: str, job: Callable[..., None], args: tuple[float, ...]) -> None:
        retry = Retry(OUTAGE_RETRIES, OUTAGE_RETRY_S) if job is jobs.call else None
        # Not enqueue_call, which django-rq may defer to a commit that never comes.
        target = application.make_queue(queue, redis)
        target.enqueue_many(
            [target.prepare_data(jobs.name_of(job), args, result_ttl=0, failure_ttl=86400, retry=retry)]
        )

    yield send

"""Putting a synthetic job on a queue, through the framework's own producer."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from watchbill.adapters.load import jobs
from watchbill.core.errors import UnreachableError
from watchbill.core.project import Project
from watchbill.core.scaling.capacity.traffic import OUTAGE_RETRIES, OUTAGE_RETRY_S

Send = Callable[[str, Callable[..., None], tuple[float, ...]], None]  # queue, job, arguments


def sender(project: Project, connection: str) -> AbstractContextManager[Send]:
    return (_celery if project.connections[connection].adapter == "celery" else _rq)(project, connection)


def _name(job: Callable[..., None]) -> str:
    return f"{jobs.__name__}.{job.__name__}"


@contextmanager
def _celery(project: Project, connection: str) -> Iterator[Send]:
    from kombu.exceptions import OperationalError

    from watchbill.adapters.celery.application import load_app

    app = load_app(project.config, connection)
    with app.producer_or_acquire() as producer:

        def send(queue: str, job: Callable[..., None], args: tuple[float, ...]) -> None:
            # Straight to the list: the application's routes and exchanges could lead to other queues.
            route = {"queue": app.amqp.queues.new_missing(queue), "exchange": "", "routing_key": queue, "declare": []}
            try:
                app.send_task(_name(job), args, producer=producer, ignore_result=True, **route)
            except OperationalError as error:
                raise UnreachableError(project.connections[connection].transport.endpoint.explain(error)) from None

        yield send


@contextmanager
def _rq(project: Project, connection: str) -> Iterator[Send]:
    from watchbill.adapters.rq.application import load_app

    application, redis = load_app(project.config, connection), project.redis(connection)

    from rq import Retry  # only now, since RQ reads its key prefix on import

    def send(queue: str, job: Callable[..., None], args: tuple[float, ...]) -> None:
        retry = Retry(OUTAGE_RETRIES, OUTAGE_RETRY_S) if job is jobs.call else None
        # Not enqueue_call, which django-rq may defer to a commit that never comes.
        target = application.make_queue(queue, redis)
        target.enqueue_many([target.prepare_data(_name(job), args, result_ttl=0, failure_ttl=86400, retry=retry)])

    yield send

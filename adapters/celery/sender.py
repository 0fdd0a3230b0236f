"""Putting a synthetic job on a queue, through Celery's own producer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kombu.exceptions import OperationalError

from watchbill.adapters.celery.application import load_app
from watchbill.adapters.load import jobs
from watchbill.adapters.protocol.framework import Send
from watchbill.core.errors import UnreachableError
from watchbill.core.project import Project


@contextmanager
def sender(project: Project, connection: str) -> Iterator[Send]:
    app = load_app(project.config, connection)
    with app.producer_or_acquire() as producer:

        def send(queue: str, job: Callable[..., None], args: tuple[float, ...]) -> None:
            # Straight to the list: the application's routes and exchanges could lead to other queues.
            route = {"queue": app.amqp.queues.new_missing(queue), "exchange": "", "routing_key": queue, "declare": []}
            try:
                app.send_task(jobs.name_of(job), args, producer=producer, ignore_result=True, **route)
            except OperationalError as error:
                raise UnreachableError(project.connections[connection].transport.endpoint.explain(error)) from None

        yield send

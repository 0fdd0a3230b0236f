"""The application's start-up and shutdown hooks, each in the process where `celery worker` would have it.

With prefork, Celery's main process is the parent of the tasks' processes, as the pool is. With threads or gevent it is
the process that runs them, so what follows `celeryd_after_setup` belongs to the worker.
"""

import logging
import os
import threading
from typing import Any

from celery import signals
from celery.utils import timer2
from kombu.exceptions import OperationalError
from redis import ConnectionError as RedisConnectionError

from watchbill.adapters.loading.importing import users_code

log = logging.getLogger("watchbill.pool")


class Lifecycle:
    def __init__(self, node: Any) -> None:
        self._node, self._app = node, node.app
        self._steps = [step for step in node.steps if not type(step).__module__.startswith("celery.")]
        self._started_in: int | None = None
        self._warning: threading.Thread | None = None

    def set_up(self) -> None:
        with users_code("the Celery worker's start-up hooks"):
            signals.celeryd_after_setup.send(sender=self._node.hostname, instance=self._node, conf=self._app.conf)

    def redirect_output(self) -> None:
        if self._node.redirect_stdouts and not self._node._custom_logging:
            self._app.log.redirect_stdouts(self._node.redirect_stdouts_level)

    def open_own_log(self) -> None:
        """In a prefork worker, if --logfile names a file for each."""
        if "%i" in str(self._node.logfile).lower():
            self._app.log.already_setup = False
            self._app.log.setup(self._node.loglevel, self._node.logfile, hostname=self._node.hostname)

    def keep_own_time(self) -> None:
        """In a threaded worker. The timer that it inherits is run by an event loop, which only the sidecar has."""
        self._node.timer = self._node.consumer.timer = timer2.Timer()

    def start(self) -> None:
        """The application's own worker steps, then `worker_ready`. Call it again if it raises a RedisError."""
        node, consumer = self._node, self._node.consumer
        if self._started_in != os.getpid():
            self._started_in = os.getpid()
            with users_code("the Celery worker's boot steps"):
                for step in self._steps:
                    step.start(node)
        if not signals.worker_ready.has_listeners(consumer):
            return
        # Handlers expect a connected consumer. The sidecar opens its own.
        with self._app.connection_for_read() as consumer.connection:
            try:
                consumer.open_queues(self._app.amqp.TaskConsumer(consumer.connection, auto_declare=False))
            except OperationalError as error:
                raise RedisConnectionError(str(error)) from error
            signals.worker_ready.send(sender=consumer)
        consumer.connection = consumer.task_consumer = None

    def announce_stop(self) -> None:
        """In a thread, since a slow handler must not keep the pool from renewing its lease."""
        if self._warning is None and signals.worker_shutting_down.has_listeners(self._node.hostname):
            details = {"sender": self._node.hostname, "sig": "SIGTERM", "how": "Warm", "exitcode": 0}
            self._warning = threading.Thread(target=signals.worker_shutting_down.send, kwargs=details)
            self._warning.start()

    def stop(self) -> None:
        """Does nothing but wait for `announce_stop`, except in the process that called `start`."""
        if self._warning:
            self._warning.join()
        if self._started_in != os.getpid():
            return
        closing = [(step.close, self._node) for step in self._steps]
        stopping = [(step.stop, self._node) for step in reversed(self._steps)]
        for call, argument in [(type(self._node).on_close, self._node), *closing, *stopping]:
            try:
                call(argument)
            except Exception:
                log.exception("%s failed at shutdown", call.__qualname__)
        signals.worker_shutdown.send(sender=self._node)

    def leave_to_others(self) -> None:
        """In the sidecar, whose start and end are not the worker's."""
        for signal in (
            *(signals.celeryd_after_setup, signals.worker_ready),
            *(signals.worker_shutting_down, signals.worker_shutdown),
        ):
            signal.receivers = []
        self._node.blueprint.on_close = None
        for step in self._steps:
            step.start = step.close = step.stop = step.terminate = lambda _: None

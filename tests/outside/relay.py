"""Carries what the fleet's worker signals and logs to the test process.

Celery's tests embed their worker, and many look at its `task_received` signal, its log or its set of successes.
"""

import contextlib
import logging
import threading
from multiprocessing.connection import Client, Listener
from types import SimpleNamespace

from celery import signals
from celery.worker import state

_REQUEST = ("id", "task_name", "stamps", "stamped_headers", "replaced_task_nesting", "errbacks", "_Request__payload")


def send(address):
    def tell(*news):
        with Client(address) as connection:
            connection.send(news)
            connection.recv()  # as with an embedded worker, the test has heard before the task goes on

    def received(request, **_):
        tell("received", {name: getattr(request, name) for name in _REQUEST})

    def succeeded(sender, **_):
        tell("succeeded", sender.request.id)

    class Forward(logging.Handler):
        def emit(self, record):
            data = {name: str(value) for name, value in getattr(record, "data", {}).items()}
            text = {"msg": record.msg, "args": data} if data else {"msg": record.getMessage()}
            tell("logged", {"name": record.name, "levelno": record.levelno, "data": data, **text})

    signals.task_received.connect(received, weak=False)
    signals.task_success.connect(succeeded, weak=False)
    logging.getLogger("celery").addHandler(Forward())
    logging.getLogger("celery").setLevel(logging.INFO)


def receive(address):
    listener = Listener(address)
    actions = {
        "received": lambda request: signals.task_received.send(sender=None, request=SimpleNamespace(**request)),
        "succeeded": state.successful_requests.add,
        "logged": lambda record: logging.getLogger().handle(logging.makeLogRecord(record)),
    }

    def serve():
        while True:
            # A test may kill the worker half-way.
            with contextlib.suppress(EOFError, OSError), listener.accept() as connection:
                kind, content = connection.recv()
                actions[kind](content)
                connection.send(None)

    threading.Thread(target=serve, daemon=True).start()

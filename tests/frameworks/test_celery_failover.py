"""Remote control and events after a failover by name, in which the old primary stays up and hears nothing more."""

import contextlib
import threading

import pytest
from support.failover import NamedRedis
from support.looking import only_celery
from support.waiting import until

pytestmark = only_celery


@pytest.fixture
def server(tmp_path):
    with NamedRedis(tmp_path) as named:
        yield named


def test_control_and_events_follow_the_name(site, server):
    site.configure(min_processes=1, max_processes=1, worker_args=["--task-events"])
    site.start()
    site.send("quick", "before")
    until(lambda: site.tags("end") and site.celery().control.ping(limit=1, timeout=1))
    server.fail_over()

    # By the new primary's own address, since this process has connections to the old one too.
    site.url, seen = server.primary.url, set()
    app = site.celery()

    def listen():
        with contextlib.suppress(Exception), app.connection() as connection:
            app.events.Receiver(connection, handlers={"*": lambda event: seen.add(event["type"])}).capture()

    threading.Thread(target=listen, daemon=True).start()
    until(lambda: app.control.ping(limit=1, timeout=1))
    until(lambda: "worker-heartbeat" in seen)
    until(lambda: site.send("quick", "after") and "task-succeeded" in seen, step=0.5)

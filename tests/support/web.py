"""A site's dashboard, served from this process, and failed jobs to show on it."""

import contextlib
import os
import re
import shutil
import traceback

import httpx
import pytest

from support.waiting import until
from watchbill.core.ledger import Failure
from watchbill.dashboard import Access
from watchbill.dashboard.handler import Dashboard
from watchbill.dashboard.http.server import Server


def program(*names):
    """The path of a program that a test needs. Without it the test skips, but not in CI."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")


def client(url, **options):
    return httpx.Client(base_url=url, trust_env=False, timeout=60, **options)


@contextlib.contextmanager
def serving(project, **access):
    dashboard = Dashboard(project)
    server = Server(lambda request: dashboard.handle(request, Access(**access)), "127.0.0.1", 0)
    server.start()
    try:
        with client(server.url) as web:
            yield web
    finally:
        server.stop()


def start_dashboard(site, *flags):
    """`watchbill dashboard`. Returns its address."""
    process = site.spawn("watchbill", "dashboard", "--port", "0", *flags)
    until(lambda: "http://" in site.log(process) or process.poll() is not None)
    assert process.poll() is None, site.log(process)
    return re.search(r"http://[^/]+", site.log(process))[0]


def fail_waiting(project, error, queue="q", reason="error", tags=(), key=None):
    """Move every job that waits in a queue to the failed list, as a worker would. Returns their ids."""
    ledger, ids = project.ledger("main"), []
    failure = Failure(reason, type(error).__name__, str(error), "".join(traceback.format_exception(error)), key)
    name = ledger.transport.lists(queue)[0]
    while batch := ledger.peek(name, 100):
        for item, info in batch:
            ledger.redis.lrem(name, 1, item)
            project.failed("main").add(queue, name, item, info, failure, tags)
            ids.append(info.id)
    return ids

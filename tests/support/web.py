"""A site's dashboard, served from this process, and failed jobs to show on it."""

import contextlib
import html
import os
import re
import shutil
import time
from unittest import mock

import httpx
import pytest

from support.waiting import until
from watchbill.core.execution.attempt import failure_of
from watchbill.core.ledger.unsorted import Unsorted
from watchbill.core.metrics import Recorder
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
    failure = failure_of(error)._replace(reason=reason, key=key)
    name = ledger.transport.lists(queue)[0]
    while batch := Unsorted(ledger).in_list(name, 100):
        for item, data, *_ in batch:
            info = ledger.messages.describe(item, data)
            ledger.redis.lrem(name, 1, item)
            project.failed("main").add(queue, name, item, info, failure, tags)
            ids.append(info.id)
    return ids


def record(project, *runs):
    recorder = Recorder(project.store, project.config)
    for run in runs:
        recorder.add(run)
    recorder.flush()


def words(markup):
    """What a person reads in some HTML."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def forms(page, action):
    """The hidden fields of each form that posts to an action."""
    found = re.findall(rf'action="[^"]*/actions/{action}">(.*?)</form>', page, re.DOTALL)
    return [
        {name: html.unescape(value) for name, value in re.findall(r'name="(\w+)" value="([^"]*)"', each)}
        for each in found
    ]


def notice(response):
    return words(re.search(r'<p id="notice".*?</p>', response.raise_for_status().text)[0])


def record_earlier(project, seconds, *runs):
    """As a batch that an outage has kept back for so long."""
    recorder = Recorder(project.store, project.config)
    with mock.patch("watchbill.core.metrics.recorder.time", mock.Mock(wraps=time)) as clock:
        clock.monotonic.return_value = 1000
        for run in runs:
            recorder.add(run)
        with mock.patch.object(recorder, "_send"):
            recorder.flush()
        clock.monotonic.return_value += seconds
        recorder.flush()

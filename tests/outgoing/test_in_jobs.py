"""[outgoing] from the config to the metrics, under `watchbill run` and on the user's own workers."""

import pytest
from support.slow_server import slow_server
from support.waiting import until

from watchbill.core.metrics import Metrics

CALLS = """
import jobs

def call(url):
    import requests

    try:
        requests.get(url)
    except requests.RequestException:
        jobs.note("cut off", "")
"""
ON_CELERY = """
import watchbill
from celery_site import app

watchbill.install(app)
app.task(call)
"""


@pytest.mark.parametrize("workers", ["run", "own"])
def test_a_dripping_server_is_cut_off_and_listed(site, workers):
    site.env["no_proxy"] = "*"
    site.add_module("calls", CALLS + (ON_CELERY if site.framework == "celery" else ""))
    site.configure("[outgoing]\nslow = 0.1\ntimeout = 0.3", max_processes=1)
    if workers == "run":
        site.start()
    else:
        site.stock_worker(*(["-w", "watchbill.adapters.rq.Worker"] if site.framework == "rq" else []))
    with slow_server() as remote:
        site.send("calls.call", f"{remote.url}/drip?token=secret")
        until(lambda: site.events("cut off"))
    metrics = Metrics(site.project())
    (slow,) = until(metrics.slow_calls)
    assert (slow.job, slow.host, slow.count) == ("calls.call", remote.host, 1)

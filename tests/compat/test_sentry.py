"""Sentry's own Celery and RQ integrations, with the real SDK."""

import pytest
from support.looking import failed, summary
from support.sentry import SentryStandIn
from support.waiting import until

TRACKING = """
    import os, time
    import sentry_sdk
    from sentry_sdk.transport import HttpTransport

    class Distant(HttpTransport):
        def _send_request(self, *args, **kwargs):
            time.sleep(0.2)  # so that a worker which exits without flushing loses the event
            super()._send_request(*args, **kwargs)

    def start(**_):
        sentry_sdk.init(os.environ["SITE_DSN"], transport=Distant, shutdown_timeout=60)

    if {celery}:
        from celery import signals
        signals.celeryd_init.connect(start)  # where Sentry's manual puts it
        import celery_site, watchbill
        watchbill.install(celery_site.app)
    else:
        start()
"""
POLICIES = """
    [jobs."jobs.gated"]
    without_overlapping = "one"

    [jobs."jobs.flaky"]
    tries = 2
    backoff = 0.1
"""


@pytest.fixture
def sentry(site):
    with SentryStandIn() as standin:
        site.env["SITE_DSN"] = standin.dsn
        site.add_module("tracking", TRACKING.format(celery=site.framework == "celery"))
        yield standin


def own_workers(site):
    if site.framework == "celery":
        return [site.stock_worker("-c", "2")]
    return [site.stock_worker("-w", "watchbill.adapters.rq.Worker", "-c", "tracking") for _ in range(2)]


@pytest.mark.parametrize("workers", ["supervised", "own"])
@pytest.mark.slow
def test_a_final_failure_is_reported_once_and_a_hold_or_a_retry_never(site, sentry, workers):
    site.configure(POLICIES, min_processes=2, max_processes=2)
    processes = [site.start()] if workers == "supervised" else own_workers(site)
    site.send("gated", "first")
    until(lambda: site.tags("start"))
    site.send("gated", "second")
    until(lambda: summary(site).held)
    site.raise_flag("go")
    id = site.send("flaky", "f")
    until(lambda: len(site.tags("end")) == 2 and failed(site))
    if (site.framework, workers) == ("rq", "own"):
        # Between jobs RQ stops by raising from its signal handler, which Sentry's hooks on Redis calls can swallow.
        until(lambda: site.redis.info("clients")["blocked_clients"] == 2)
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait(120)  # RQ's own worker now and then takes 60 s to unsubscribe

    assert (sentry.errors(), site.tags("start", "f").count("f")) == (["ConnectionError"], 2)
    [event] = sentry.events
    assert event["exception"]["values"][-1]["mechanism"]["type"] == site.framework
    assert id in str([event.get("tags"), event["extra"]])


def test_a_worker_that_is_recycled_sends_its_report_first(site, sentry):
    site.configure(max_processes=1, max_jobs=1, **({"reuse_processes": True} if site.framework == "rq" else {}))
    site.start()
    site.send("flaky", "f")
    assert until(sentry.errors) == ["ConnectionError"]

from support.looking import failed, only_celery, only_rq
from support.waiting import until

CLEANS_UP = """
    import time
    from jobs import note

    def slow(tag):
        note("start", tag)
        try:
            time.sleep(600)
        except Exception as error:
            note("caught", tag, kind=type(error).__name__)
            raise
"""


def add_slow(site):
    register = "\n    from celery_site import app\n    app.task(slow)" if site.framework == "celery" else ""
    site.add_module("tidy", CLEANS_UP + register)


def test_a_timeout_is_first_an_exception_and_then_a_kill(site):
    add_slow(site)
    site.configure(min_processes=2, max_processes=2, timeout=0.5, timeout_grace=2)
    site.start()
    ids = [site.send("tidy.slow", "polite"), site.send("in_c", "stuck", 600)]
    until(lambda: len(failed(site)) == 2)

    assert {(job.id, job.reason) for job in failed(site)} == {(id, "timeout") for id in ids}
    expected = {"celery": "SoftTimeLimitExceeded", "rq": "JobTimeoutException"}[site.framework]
    assert [event["kind"] for event in site.events("caught")] == [expected]
    site.send("quick", "after")
    until(lambda: site.tags("end") == ["after"])


def test_a_killed_job_spends_an_attempt_unless_it_fails_on_timeout(site):
    extra = '[jobs."jobs.sleep"]\nfail_on_timeout = true'
    site.configure(extra, min_processes=2, max_processes=2, timeout=0.3, timeout_grace=1, tries=2, backoff=0)
    site.start()
    site.send("in_c", "stuck", 600)
    site.send("sleep", "once", 600)
    until(lambda: len(failed(site)) == 2)
    assert sorted(site.tags("start")) == ["once", "stuck", "stuck"]
    assert {job.job: job.attempts for job in failed(site)} == {"jobs.in_c": 2, "jobs.sleep": 1}


def test_a_jobs_own_limit_beats_the_supervisors(site):
    site.configure(max_processes=1, timeout=0.2, timeout_grace=0.2)
    site.start()
    site.send("sleep", "j", 1, **{"celery": {"time_limit": 60}, "rq": {"timeout": 60}}[site.framework])
    until(lambda: site.tags("end") or failed(site))
    assert site.tags("end") == ["j"]


@only_celery
def test_celerys_hard_limit_is_stored_as_celery_would(site):
    site.celery_conf = {"result_backend": site.url, "task_time_limit": 0.5}
    site.configure(max_processes=1)
    site.start()
    id = site.send("in_c", "j", 600)
    until(lambda: failed(site))
    assert type(site.celery().AsyncResult(id).result).__name__ == "TimeLimitExceeded"


@only_rq
def test_reused_processes_keep_hard_timeouts(site):
    site.configure(max_processes=1, reuse_processes=True, timeout_grace=0.2)
    site.start()
    site.send_many("quick", [("a",), ("b",)])
    id = site.send("in_c", "stuck", 600, timeout=1)
    site.send("quick", "c")
    until(lambda: site.tags("end", "c") and failed(site))
    pids = {event["tag"]: event["pid"] for event in site.events("start")}
    assert pids["a"] == pids["b"] == pids["stuck"] != pids["c"]
    assert site.queue().failed_job_registry.get_job_ids() == [id]

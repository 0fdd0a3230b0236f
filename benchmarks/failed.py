"""The failed list and the pages with large jobs, at the usual size and at ten times."""

import tracemalloc

from support.failing import Failing, text_of
from support.web import fail_waiting, serving

from benchmarks.bench import project

USUAL = 30
JOBS = "/jobs?queue=q"
PAGES = ["/failed", "/failed?q=send", "/in-doubt"]


def watch_calls(site):
    site.redis.config_set("slowlog-log-slower-than", 200)
    site.redis.config_set("slowlog-max-len", 100_000)
    site.redis.slowlog_reset()
    site.redis.config_resetstat()


def slowest_ms(site):
    return max((call["duration"] for call in site.redis.slowlog_get(100_000)), default=0) / 1000


def handling(framework, jobs):
    """Fail jobs of 1 MB, retry a third, forget a third and trim the rest. Returns ms in scripts, and the slowest."""
    with project(framework) as site:
        site.configure()
        listed, argument = (
            Failing(site.project(), max_mb=1000),
            text_of(750_000 if framework == "celery" else 1_300_000),
        )
        watch_calls(site)
        for n in range(jobs):
            listed.add(str(n), argument=argument)
        for n in range(0, jobs, 3):
            assert listed.jobs.retry(str(n))
            assert listed.jobs.forget(str(n + 1))
        shrunk = Failing(site.project(), max_mb=1e-6).jobs
        while shrunk.maintain():
            pass
        assert listed.ids() == []
        return site.redis.info("commandstats")["cmdstat_evalsha"]["usec"] / 1000, slowest_ms(site)


def showing(framework, megabytes):
    """Ten waiting jobs and ten failed ones. Returns the pages' peak memory in MB, and each page's slowest call."""
    with project(framework) as site:
        site.configure()
        argument = text_of(megabytes * (750_000 if framework == "celery" else 1_300_000))
        for _ in range(10):
            site.send("quick", argument)
            ids = fail_waiting(site.project(), ValueError("It broke."))
        for _ in range(10):
            site.send("quick", argument)
        with serving(site.project()) as web:
            web.get("/failed")  # imports are not the jobs' cost
            slowest = {}
            tracemalloc.start()
            for path in [*PAGES, f"/failed/job?connection=main&id={ids[0]}", JOBS]:
                watch_calls(site)
                web.get(path).raise_for_status()
                slowest[path] = slowest_ms(site)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return peak / 2**20, slowest


def run(rounds):
    for framework in ("celery", "rq"):
        (small, _), (large, slowest) = (handling(framework, jobs) for jobs in (USUAL, 10 * USUAL))
        figures = f"{small:.0f} ms in Redis for {USUAL}, {large:.0f} ms for {10 * USUAL}: {large / small:.1f} times"
        measure = f"Failing, retrying, forgetting and trimming 1 MB jobs, {framework}"
        yield measure, f"{figures}; target 15", large / small <= 15
        yield "  Its slowest Redis call", f"{slowest:.1f} ms; target 50", slowest < 50

        (small, _), (large, slowest) = (showing(framework, megabytes) for megabytes in (2, 20))
        figures = f"{small:.1f} MB at the peak with jobs of 2 MB, {large:.1f} MB with jobs of 20 MB; target 20"
        yield f"The Jobs and Failed pages with ten large jobs, {framework}", figures, large < 20
        waiting = slowest.pop(JOBS)
        failed = max(slowest.values())
        yield "  The Failed pages' slowest Redis call", f"{failed:.1f} ms; target 50", failed < 50
        # Redis has no way to read part of a list's element, which is what a Celery job is.
        yield "  The Jobs page's", f"{waiting:.1f} ms", None if framework == "celery" else waiting < 50

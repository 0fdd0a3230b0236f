"""Jobs that do unusual things to their process, and messages of unusual size."""

from support.looking import failed, only_celery, summary
from support.waiting import until

from watchbill.core.ledger import Lease, Offer

ODD = """
    import multiprocessing, os, sys, jobs

    def forks(tag):
        statuses = []
        for code in (0, 3, None):
            if not (child := os.fork()):
                return None if code is None else sys.exit(code)
            statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        with multiprocessing.Pool(1) as pool:
            statuses += pool.map(abs, [-7])
        print(f"read {sys.stdin.read()!r}")
        jobs.note("end", tag, statuses=statuses)

    if site := sys.modules.get("celery_site"):
        site.app.task(forks)
"""


def test_a_process_that_a_job_forks_does_not_end_the_job(site):
    site.add_module("odd", ODD)
    site.configure('[jobs."odd.forks"]\nidempotency_key = "{tag}"', max_processes=1)
    fleet = site.start()
    site.send_many("odd.forks", [("a",), ("a",), ("b",)])
    until(lambda: site.tags("end", "b") and not summary(site).running)
    assert [event["statuses"] for event in site.events("end")] == [[0, 3, 0, 7]] * 2
    assert failed(site) == []
    assert (site.log(fleet).count("read ''"), "Traceback" in site.log(fleet)) == (2, False)


@only_celery
def test_large_messages_are_claimed_a_few_at_a_time(site):
    site.configure()
    site.send_many("quick", [("x" * 500_000,)] * 5)
    claims, again_in = Lease(site.project().ledger("main"), 10).claim([Offer("q", 5)], 5)
    assert (len(claims), again_in) == (2, 0)

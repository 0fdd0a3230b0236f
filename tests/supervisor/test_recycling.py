from collections import Counter

from support.looking import failed, only_celery, only_rq
from support.waiting import until

LEAK = """
    from jobs import quick
    kept = []

    def leak(tag, megabytes):
        kept.append(b"x" * megabytes * 2**20)
        quick(tag)
"""


def jobs_by_process(site, count):
    until(lambda: len(site.tags("end")) == count)
    assert failed(site) == []
    return list(Counter(event["pid"] for event in site.events("end")).values())


def test_max_jobs(site):
    site.configure(max_processes=1, max_jobs=3, reuse_processes=True)
    site.send_many("quick", [(f"j{n}",) for n in range(7)])
    site.start()
    assert jobs_by_process(site, 7) == [3, 3, 1]


@only_celery
def test_celerys_own_limit_is_obeyed(site):
    site.configure(max_processes=1, worker_args=["--max-tasks-per-child", "2"])
    site.send_many("quick", [(f"j{n}",) for n in range(5)])
    site.start()
    assert jobs_by_process(site, 5) == [2, 2, 1]


@only_rq
def test_a_memory_limit_below_the_application_does_not_recycle_after_every_job(site):
    site.add_module("leaky", LEAK)
    site.configure(max_processes=1, max_memory_mb=30, reuse_processes=True)
    site.send_many("leaky.leak", [(f"j{n}", size) for n, size in enumerate([0, 0, 0, 80, 0, 0])])
    site.start()
    assert jobs_by_process(site, 6) == [4, 2]


@only_celery
def test_nor_does_one_below_what_a_start_up_hook_loads(site):
    hook = "    from celery.signals import worker_process_init\n"
    hook += "    worker_process_init.connect(lambda **_: kept.append(b'x' * 150 * 2**20), weak=False)\n"
    site.add_module("leaky", LEAK + hook)
    site.configure(max_processes=1, max_memory_mb=150)
    site.send_many("quick", [(f"j{n}",) for n in range(3)])
    site.start()
    assert jobs_by_process(site, 3) == [3]


@only_rq
def test_max_age_waits_for_the_job(site):
    site.configure(max_processes=1, max_age=1, reuse_processes=True)
    site.send_many("sleep", [("a", 2), ("b", 0)])
    site.start()
    assert jobs_by_process(site, 2) == [1, 1]

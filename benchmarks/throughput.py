"""Empty jobs a second, taken from a backlog by two processes, and what each job costs Redis."""

from contextlib import ExitStack

from support.waiting import until

from benchmarks.bench import compared, project, start
from benchmarks.bursts import Side, speeds

CELERY_JOBS = 1000  # in one backlog
RQ_CASES = [("RQ, a fork for each job", False, 100, 1.5), ("RQ, reuse_processes over SimpleWorker", True, 600, 3)]
COMMANDS = {"celery": 15, "rq": 50}
DRAMATIQ = """
    import os, dramatiq, tiny
    from dramatiq.brokers.redis import RedisBroker

    dramatiq.set_broker(RedisBroker(url=os.environ["SITE_REDIS_URL"]))
    empty, mark = dramatiq.actor(tiny.empty), dramatiq.actor(tiny.mark)
"""


def fleet(stack, framework, kind, jobs, rounds, reuse=False):
    side = Side(stack.enter_context(project(framework)), jobs, rounds)
    start(side.site, kind, reuse=reuse)
    return side


def dramatiq(stack, jobs, rounds):
    def send(site, jobs):
        code = f"import actors as a; a.mark.send(); [a.empty.send() for _ in range({jobs})]; a.mark.send()"
        site.run("python", "-c", code).check_returncode()

    site = stack.enter_context(project("rq"))
    site.add_module("actors", DRAMATIQ)
    side = Side(site, jobs, rounds, send, "dramatiq:default")
    workers = site.spawn("dramatiq", "actors", "--processes", "2")
    until(lambda: site.log(workers).count("Worker process is ready") == 2)
    return side


def costs(stock, ours):
    words = ["{:.1f} calls, {:.0f} commands, {:.2f} ms".format(*s.cost[:2], s.cost[2] * 1000) for s in (stock, ours)]
    target = COMMANDS[ours.site.framework]
    figures = f"stock {words[0]}; Watchbill {words[1]}; target {target} commands"
    return "  Redis for each job", figures, round(ours.cost[1]) <= target


def run(rounds):
    with ExitStack() as stack:
        sides = [fleet(stack, "celery", kind, CELERY_JOBS, rounds) for kind in ("stock", "watchbill", "solo")]
        stock, ours, solo, threaded = speeds([*sides, dramatiq(stack, CELERY_JOBS, rounds)], rounds)
    yield compared("Celery, over prefork", stock, ours, 1.0)
    yield compared("Celery, over two solo pools", solo, ours, 1.2)
    yield compared("Celery, over Dramatiq with 8 threads in each process", threaded, ours, 1.0)
    yield costs(*sides[:2])
    for name, reuse, jobs, target in RQ_CASES:
        with ExitStack() as stack:
            sides = [fleet(stack, "rq", kind, jobs, rounds, reuse) for kind in ("stock", "watchbill")]
            stock, ours = speeds(sides, rounds)
        yield compared(name, stock, ours, target, every_run=True)
        yield costs(*sides)

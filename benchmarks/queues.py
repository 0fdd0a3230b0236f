"""What many queues cost Redis, in commands with those inside scripts, for a whole fleet on one host."""

import time

from support.waiting import until

from benchmarks.bench import commands, marks, project

SECONDS, RATE = 10, 10


def cost(framework, count, balance):
    """Commands a second while idle, and commands a job with 10 jobs a second into the last queue."""
    queues = [f"q{n}" for n in range(count)]
    with project(framework) as site:
        site.configure(queues=queues, min_processes=0, max_processes=2, balance=balance)
        site.start()
        site.send("tiny.mark", queue=queues[-1])
        until(lambda: marks(site))
        time.sleep(5)
        before, began = commands(site.redis)[1], time.monotonic()
        time.sleep(SECONDS)
        idle = (commands(site.redis)[1] - before) / (time.monotonic() - began)
        app, queue = site.celery() if framework == "celery" else None, site.queue(queues[-1])
        before, began = commands(site.redis)[1], time.monotonic()
        for sent in range(SECONDS * RATE):
            time.sleep(max(0, began + sent / RATE - time.monotonic()))
            app.send_task("tiny.mark", queue=queues[-1]) if app else queue.enqueue("tiny.mark")
        until(lambda: len(marks(site)) > SECONDS * RATE)
        return idle, (commands(site.redis)[1] - before) / (SECONDS * RATE)


def run(rounds):
    for framework in ("celery", "rq"):
        costs = {count: cost(framework, count, "auto") for count in (1, 100, 300, 1000)}
        one, strict = costs[1][1], cost(framework, 1000, False)[1]
        figures = ", ".join(f"{each:.0f} with {count:,}" for count, (_, each) in costs.items())
        worst = max(costs[1000][1], strict) / one
        yield (
            f"Commands a job by queues, {framework}",
            f"{figures}, {strict:.0f} in strict order: {worst:.2f} times; target 3",
            worst <= 3,
        )
        idle = ", ".join(f"{each:.0f} on {count:,}" for count, (each, _) in costs.items())
        yield f"Idle commands a second by queues, {framework}", f"{idle}; target 1,000 on 300", costs[300][0] < 1000

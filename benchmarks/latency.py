"""From enqueue to start in an idle pool, over three queues and on Celery every priority."""

import random
import statistics
import time

from support.waiting import until

from benchmarks.bench import marks, project, spread, start

QUEUES, JOBS = ("a", "b", "c"), 200


def p99(framework, kind):
    choose = random.Random(1)
    with project(framework) as site:
        start(site, kind, QUEUES, processes=3)
        time.sleep(2)
        app, sent = site.celery() if framework == "celery" else None, []
        for _ in range(JOBS + 5):
            queue = choose.choice(QUEUES)
            sent.append(time.time())
            if app:
                app.send_task("tiny.mark", queue=queue, priority=choose.randrange(10))
            else:
                site.queue(queue).enqueue("tiny.mark")
            time.sleep(choose.uniform(0.03, 0.05))
            until(lambda: len(marks(site)) == len(sent))
        waits = [(started - at) * 1000 for at, started in zip(sent, marks(site), strict=True)][5:]
        return statistics.quantiles(waits, n=100)[98]


def run(rounds):
    for framework in ("celery", "rq"):
        stock, ours = zip(
            *[[p99(framework, kind) for kind in ("stock", "watchbill")] for _ in range(rounds)], strict=True
        )
        later = statistics.median(ours) - statistics.median(stock)
        yield (
            f"Enqueue to start, p99, {framework}",
            f"stock {spread(stock, 1)}, Watchbill {spread(ours, 1)} ms; target stock's",
            later <= 0,
        )

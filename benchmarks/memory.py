"""The proportional set size of 20 busy Celery processes, for an application that holds about 100 MB."""

import time

from support.site import family
from support.waiting import until

from benchmarks.bench import project, ratio, spread, start

PROCESSES, TARGET = 20, 0.4
CATALOGUE = 'ROWS = [{"id": number, "name": f"row {number}"} for number in range(350_000)]'


def megabytes(kind):
    with project("celery") as site:
        site.add_module("catalogue", CATALOGUE)
        fleet = start(site, kind, processes=PROCESSES)
        site.send_many("sleep", [(f"job{number}", 0.5) for number in range(400)])
        until(lambda: len(site.tags("end", "job")) >= 100, step=0.2)
        time.sleep(0.25)
        return sum(member.memory_full_info().pss for member in family(fleet)) / 2**20


def run(rounds):
    stock, ours = zip(*[[megabytes(kind) for kind in ("stock", "watchbill")] for _ in range(rounds)], strict=True)
    figures = f"stock {spread(stock)}, Watchbill {spread(ours)} MB: {ratio(ours, stock):.2f} times; target {TARGET}"
    yield f"Memory of {PROCESSES} busy Celery processes", figures, ratio(ours, stock) <= TARGET

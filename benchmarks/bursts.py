"""Comparing fleets by short backlogs that they drain in turn, so that a machine whose speed drifts is fair to all."""

import time

import psutil
from support.waiting import until

from benchmarks.bench import commands, marks

TURNS = 4  # in a round


class Side:
    """A site with its backlogs laid by. Start its fleet after making this."""

    def __init__(self, site, jobs, rounds, send=None, key=None):
        """`send` queues that many jobs between two marks, in the list `key`."""
        self.site, self.jobs, self.turn = site, jobs, 0
        self.key = key or ("q" if site.framework == "celery" else "rq:queue:q")
        for turn in range(rounds * TURNS):
            (send or between_marks)(site, jobs)
            site.redis.rename(self.key, f"backlog{turn}")
        self.spent = [0, 0, 0]  # Redis's calls, commands and seconds

    def drain(self):
        """Returns the seconds that one backlog took."""
        before = self._redis()
        self.site.redis.rename(f"backlog{self.turn}", self.key)
        self.turn += 1
        until(lambda: len(marks(self.site)) == 2 * self.turn, timeout=300, step=0.05)
        self.spent = [sum_ + end - begin for sum_, begin, end in zip(self.spent, before, self._redis(), strict=True)]
        time.sleep(0.3)  # for what it records after the last job
        first, last = marks(self.site)[-2:]
        return last - first

    @property
    def cost(self):
        return [each / self.jobs / self.turn for each in self.spent]

    def _redis(self):
        return *commands(self.site.redis), sum(psutil.Process(self.site.server.process.pid).cpu_times()[:2])


def between_marks(site, jobs, job="tiny.empty", arguments=lambda number: ()):
    site.send("tiny.mark")
    site.send_many(job, [arguments(number) for number in range(jobs)])
    site.send("tiny.mark")


def speeds(sides, rounds):
    """For each side, its jobs a second in each round."""
    found = [[] for _ in sides]
    for _ in range(rounds):
        turns = [[side.drain() for side in sides] for _ in range(TURNS)]
        for own, side, seconds in zip(found, sides, zip(*turns, strict=True), strict=True):
            own.append(side.jobs * TURNS / sum(seconds))
    return found

"""Bursty traffic, for comparing balancing rules."""

import random

from watchbill.core.scaling.capacity.traffic import Arrival, Recipe, Shape, synthetic


def bursty(seed, queues=("q",), sizes=(50, 300), gap_s=60, duration_s=900):
    """A job every two seconds on each queue, and bursts at random times. Jobs take about a second."""
    rng = random.Random(seed)
    jobs = synthetic(Recipe(Shape.STEADY, 0.5, 1, duration_s, cv2=0.5, seed=seed), queues)
    at = 0
    while (at := at + rng.expovariate(1 / gap_s)) < duration_s:
        queue = rng.choice(queues)
        jobs += [Arrival(at + rng.random(), queue, rng.gammavariate(2, 0.5)) for _ in range(rng.randint(*sizes))]
    return sorted(jobs, key=lambda job: job.at)

"""Erlang C, with the Allen-Cunneen correction for runtimes that vary more or less than exponential ones."""

import math
from dataclasses import dataclass

from watchbill.core.errors import WatchbillError

DEFAULT_WAIT_S = 5
MAX_LOAD = 1_000_000  # processes kept busy


@dataclass(frozen=True)
class Sizing:
    processes: int
    utilisation: float
    started_in_time: float  # the share of jobs that start within the target
    mean_wait_s: float


def size(rate: float, runtime_s: float, wait_s: float, cv2: float = 1, share: float = 0.95) -> Sizing:
    """The fewest processes at which `share` of jobs start within `wait_s`, when `rate` a second arrive at random.

    `cv2` is the variance of the runtime over its squared mean: 0 if every job takes the same time.
    """
    load = rate * runtime_s
    if not load <= MAX_LOAD:
        raise WatchbillError(f"That load keeps {load:,.0f} processes busy; the most to plan for is {MAX_LOAD:,}.")
    if not load:
        return Sizing(1 if rate else 0, 0, 1, 0)
    processes, blocked = 0, 1.0
    while True:
        processes += 1
        blocked = load * blocked / (processes + load * blocked)  # Erlang B's recurrence, which cannot overflow
        if processes <= load:
            continue
        utilisation = load / processes
        queued = blocked / (1 - utilisation * (1 - blocked))
        wait_if_queued = runtime_s / (processes - load) * (1 + cv2) / 2
        in_time = 1 - queued * math.exp(-wait_s / wait_if_queued)
        if in_time >= share:
            return Sizing(processes, utilisation, in_time, queued * wait_if_queued)

"""Sending traffic at its own pace."""

import time
from collections.abc import Iterator, Sequence

from watchbill.adapters.load import jobs
from watchbill.adapters.protocol.framework import Send
from watchbill.core.scaling.capacity.traffic import Arrival


def play(traffic: Sequence[Arrival], send: Send) -> Iterator[float]:
    """Send each job at its time, and yield how many seconds late it went."""
    began, began_by_clock = time.monotonic(), time.time()
    for job in traffic:
        time.sleep(max(0, began + job.at - time.monotonic()))
        runtime = round(job.runtime_s, 4)
        if job.down_until is not None:
            send(job.queue, jobs.call, (runtime, began_by_clock + job.down_until))
        else:
            send(job.queue, jobs.bulk if job.bulk else jobs.work, (runtime,))
        yield time.monotonic() - began - job.at

"""A pytest plugin for RQ's tests. On Watchbill's side, the worker classes that they import are ours."""

import os

import rq
import rq.worker
from redis.client import PubSub

os.environ["RUN_SLOW_TESTS_TOO"] = "1"

# On both sides. A worker that stops often waits for its listening thread, which RQ lets sleep for a minute.
_run_in_thread = PubSub.run_in_thread
PubSub.run_in_thread = lambda self, sleep_time=0, **options: _run_in_thread(self, min(sleep_time, 0.5), **options)

if os.environ["OUTSIDE_SIDE"] == "watchbill":
    from watchbill.adapters.rq import SimpleWorker, Worker

    for module in (rq, rq.worker):
        module.Worker, module.SimpleWorker = Worker, SimpleWorker

"""A pytest plugin for RQ's tests. On Watchbill's side, the worker classes that they import are ours."""

import os

import rq
import rq.worker

os.environ["RUN_SLOW_TESTS_TOO"] = "1"

if os.environ["OUTSIDE_SIDE"] == "watchbill":
    from watchbill.adapters.rq import SimpleWorker, Worker

    for module in (rq, rq.worker):
        module.Worker, module.SimpleWorker = Worker, SimpleWorker

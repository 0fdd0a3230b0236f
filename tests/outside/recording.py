"""A pytest plugin that keeps one shard of the tests, and writes down how each one ended."""

import json
import os
from pathlib import Path


def pytest_collection_modifyitems(items):
    index, count = map(int, os.environ["OUTSIDE_SHARD"].split("/"))
    items[:] = items[index::count]


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        with Path(os.environ["OUTSIDE_OUTCOMES"]).open("a") as outcomes:
            print(json.dumps([report.nodeid, report.outcome]), file=outcomes)

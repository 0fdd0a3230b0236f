"""A pytest plugin for Celery's tests. On Watchbill's side, `watchbill run` replaces the worker that they embed."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from celery.contrib.testing import worker
from celery.utils.nodenames import anon_nodename
from support.site import kill_family
from support.waiting import until

from outside import relay

pytest_plugins = ["celery.contrib.pytest"]

# One process, like the embedded worker: several tests fill it up to make a task wait.
CONFIG = """
[connections.main]
adapter = "celery"
app = "outside.celery_app:app"

[supervisors.suite]
queues = ["celery"]
max_processes = 1
worker_args = ["--hostname", "{hostname}"]
"""


@contextlib.contextmanager
def start_fleet(app, **_):
    worker.setup_app_for_worker(app, worker.WORKER_LOGLEVEL, None)
    log = Path(os.environ["OUTSIDE_OUTCOMES"]).with_suffix(".fleet.log")
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        config, address = Path(folder, "watchbill.toml"), str(Path(folder, "relay"))
        config.write_text(CONFIG.format(hostname=anon_nodename()))
        relay.receive(address)
        settings = {name: app.conf[name] for name in ("broker_url", "result_backend", "result_extended")}
        fleet = subprocess.Popen(
            [sys.executable, "-m", "watchbill", "run", "--config", config],
            env={**os.environ, "OUTSIDE_CONF": json.dumps(settings), "OUTSIDE_RELAY": address, "C_FORCE_ROOT": "1"},
            stdout=output,
            stderr=output,
        )
        try:
            until(lambda: fleet.poll() is not None or app.control.ping(limit=1))
            assert fleet.poll() is None, log.read_text()
            yield fleet
        finally:
            kill_family(fleet)


@pytest.fixture(scope="session", autouse=True)
def worker_from_the_start(celery_session_worker):
    """Some tests count on an earlier one to have started it."""


if os.environ["OUTSIDE_SIDE"] == "watchbill":
    worker.start_worker = start_fleet

"""One run of a suite on one side, "stock" or "watchbill"."""

import json
import os
import subprocess
import sys
from pathlib import Path

from outside.suites import HOME

LOGS = HOME / "logs"
_OTHER_SERVERS = ("WATCHBILL_", "CELERY_", "RQ_", "DJANGO_", "SLACK_", "REDIS_")


def run(suite, side, tests, label, shards=1):
    """Returns "passed", "failed" or "skipped" by test. A test that was never reached is left out."""
    LOGS.mkdir(parents=True, exist_ok=True)
    files = [LOGS / f"{suite.name}-{side}-{label}-{index}.jsonl" for index in range(shards)]
    for process in [_start(suite, side, tests, f"{index}/{shards}", file) for index, file in enumerate(files)]:
        process.wait()
    outcomes = {}
    for file in files:
        for test, outcome in map(json.loads, file.read_text().splitlines()):
            if outcomes.get(test) != "failed":  # subtests and teardowns report under the same name
                outcomes[test] = outcome
    return outcomes


def _start(suite, side, tests, shard, file):
    file.write_text("")
    env = {name: value for name, value in os.environ.items() if not name.startswith(_OTHER_SERVERS)} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{suite.folder}{os.pathsep}{Path(__file__).resolve().parents[1]}",
        "OUTSIDE_HOST_NETWORK": str(Path("/proc/self/ns/net").readlink()),
        "OUTSIDE_OUTCOMES": str(file),
        "OUTSIDE_SHARD": shard,
        "OUTSIDE_SIDE": side,
    }
    options = ["-v", "--tb=short", "--timeout=120", "--durations=10"]
    plugins = ["-p", "outside.recording", "-p", f"outside.on_{suite.name}", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "outside.isolated", *options, *plugins, *tests]
    with file.with_suffix(".log").open("w") as log:
        return subprocess.Popen(
            ["unshare", "--map-root-user", "--net", *command],
            cwd=suite.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )

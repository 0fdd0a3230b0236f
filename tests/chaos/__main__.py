"""The long form: `PYTHONPATH=tests python -m chaos --framework rq --seed 1 --faults 1000 --jobs 60000`."""

import argparse
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from chaos.run import run

parser = argparse.ArgumentParser(prog="python -m chaos")
parser.add_argument("--framework", choices=["celery", "rq", "rabbitmq"], required=True, help="rabbitmq is Celery on it")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=1000)
parser.add_argument("--jobs", type=int, default=60_000)
parser.add_argument("--fair", action="store_true", help="with fair_by on every job, and per on a third of them")
asked = parser.parse_args()

folder, began = Path(tempfile.mkdtemp(prefix="watchbill-chaos-")).resolve(), time.monotonic()
print(f"The journal, the faults and the logs are in {folder}, and stay there if the run fails.", flush=True)
with (folder / "faults").open("w", buffering=1) as record:
    report = run(asked.framework, asked.seed, asked.faults, asked.jobs, folder, partial(print, file=record), asked.fair)
print(", ".join(f"{count} {name}" for name, count in report.faults.most_common()))
print(
    f"{asked.framework}, seed {asked.seed}: {report.faults.total()} faults and {report.jobs} jobs in "
    f"{time.monotonic() - began:.0f} s; {report.done} done, {report.failed} listed as failed, "
    f"{report.reruns} run again, {len(report.problems)} problems"
)
if report.problems:
    sys.exit("\n".join(report.problems[:50]))
shutil.rmtree(folder)

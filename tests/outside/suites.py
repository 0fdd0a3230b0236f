"""The suites, and fetching them. Their files stay in .outside/, which git ignores."""

import subprocess
import sys
import tarfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

HOME = Path(__file__).resolve().parents[2] / ".outside"


@dataclass(frozen=True)
class Suite:
    name: str
    tests: str  # the sdist's folder of tests
    files: tuple[str, ...]
    shards: int  # how many parts may run at once

    @property
    def folder(self):
        return HOME / f"{self.name}-{version(self.name)}"

    def fetch(self):
        """The tests of the installed release, without its package, which would shadow the installed one."""
        if self.folder.exists():
            return
        wanted = f"{self.name}=={version(self.name)}"
        download = ["download", "--quiet", "--no-deps", "--no-binary", self.name, "--dest", HOME, wanted]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with tarfile.open(f"{self.folder}.tar.gz") as sdist:
            kept = [
                each for each in sdist if each.name.partition("/")[2].split("/")[0] in (self.tests, "pyproject.toml")
            ]
            sdist.extractall(HOME, kept, filter="data")

    def paths(self):
        """An older release lacks some of the files."""
        return [path for name in self.files if (self.folder / (path := f"{self.tests}/{name}.py")).exists()]


_RQ_TOPICS = (
    "worker callbacks commands dependencies executions group intermediate_queue job_dependency rate_limit registry "
    "repeat results retry scheduler timeouts webhooks worker_registration"
)
SUITES = {
    # These mostly sleep.
    "celery": Suite("celery", "t", tuple(f"integration/test_{name}" for name in ("canvas", "tasks", "inspect")), 3),
    # These share file names in /tmp.
    "rq": Suite("rq", "tests", tuple(f"test_{name}" for name in _RQ_TOPICS.split()), 1),
}

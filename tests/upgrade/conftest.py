import subprocess
from pathlib import Path

import pytest
from support.waiting import until

FORMAT_1 = "74c1c567b39e6b141318b676ee05ed4c5842478c"


class Release:
    """A released Watchbill, which runs in the same environment as the new one."""

    def __init__(self, site, source):
        self._site, self._source = site, source

    def _command(self, *words):
        path = f"PYTHONPATH={self._source}:{self._site.environ()['PYTHONPATH']}"
        return "env", path, "python", "-m", "watchbill", *words

    def run(self, *words):
        done = self._site.run(*self._command(*words))
        assert done.returncode in (0, 1), done.stderr
        return done.stdout

    def start(self):
        process = self._site.spawn(*self._command("run"))
        until(lambda: "Watchbill is running" in self._site.log(process) or process.poll() is not None)
        assert process.poll() is None, self._site.log(process)
        return process


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("released"), Path(__file__).parents[2]
    archive = subprocess.run(["git", "archive", FORMAT_1], cwd=root, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder / "src"


@pytest.fixture
def released(site, released_source):
    where = "import watchbill.core as core; print(core.__file__)"
    found = site.run("env", f"PYTHONPATH={released_source}", "python", "-c", where).stdout
    assert found.startswith(str(released_source))
    return Release(site, released_source)

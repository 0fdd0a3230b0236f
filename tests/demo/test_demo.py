import os
import re
import signal
import subprocess
import sys
import urllib.request

import psutil
import pytest
from support.fake_slack import FakeSlack
from support.site import family, gone, kill_family
from support.waiting import until


class Demo:
    def __init__(self, folder, *flags, **variables):
        self.log, self.temporary = folder / "demo.log", folder / "tmp"
        self.temporary.mkdir()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "watchbill", "demo", *flags],
                env={**os.environ, "TMPDIR": str(self.temporary), **variables},
                cwd=folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.members = set()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        kill_family(self.process)
        print(self.log.read_text())

    def said(self, words):
        def seen():
            self.members.update(family(self.process))
            return self.process.poll() is not None or words in self.log.read_text()

        until(seen, timeout=140, step=0.2)
        assert words in self.log.read_text()
        return self.log.read_text()

    def ends(self):
        code = self.process.wait(30)
        assert len(self.members) > 2
        until(lambda: all(gone(member) for member in self.members), timeout=10)
        assert list(self.temporary.iterdir()) == []
        assert "Traceback" not in self.log.read_text()
        return code


@pytest.mark.slow
def test_it_runs_the_scenario_and_keeps_the_dashboard_up(tmp_path, server):
    with (
        FakeSlack() as slack,
        Demo(tmp_path, "--keep", "--webhook", slack.webhook_url, CELERY_BROKER_URL=server.url) as demo,
    ):
        text = demo.said("Ctrl-C ends it")
        assert [post.mentions("resolved") for post in slack.posts] == [False, True]
        assert re.search(r"`emails` from \d to [4-9]", text)
        address = re.search(r"dashboard is at (\S+)", text)[1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
            assert b"invoices" in page.read()
        os.killpg(demo.process.pid, signal.SIGINT)
        assert demo.ends() == 0
    assert server.client.dbsize() == 0  # the user's own broker was left alone


@pytest.mark.slow
def test_a_signal_in_the_middle_leaves_nothing_running(tmp_path):
    with Demo(tmp_path) as demo:
        demo.said("A sale begins")
        demo.process.terminate()
        assert demo.ends() == 130


@pytest.mark.slow
def test_it_fails_when_the_scenario_cannot_happen(tmp_path):
    with Demo(tmp_path) as demo:
        demo.said("A quiet day")
        for child in psutil.Process(demo.process.pid).children():
            if any(file.path.endswith("run.log") for file in child.open_files()):
                child.terminate()
        demo.said("`watchbill run` ended early")
        assert demo.ends() == 1


@pytest.mark.parametrize("webhook", ["hooks/secret", "file:///secret"])
def test_a_bad_webhook_is_refused_without_being_shown(tmp_path, webhook):
    with Demo(tmp_path, "--webhook", webhook) as demo:
        assert "secret" not in demo.said("--webhook must be")
        assert demo.process.wait() == 2

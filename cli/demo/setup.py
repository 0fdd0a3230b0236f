"""What the demo runs on: a folder, a Redis, a fake Slack, and the real `watchbill` commands."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import psutil

from watchbill.adapters.projects.opening import open_project
from watchbill.cli.demo.local_slack import Post, webhook
from watchbill.core.config import load_config
from watchbill.core.project import Project
from watchbill.core.redis.private_server import RedisServer

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
STOP_SECONDS = 4
THRESHOLD = 5

CONFIG = """
[connections.shop]
adapter = "celery"
app = "shop:app"

[connections.billing]
adapter = "rq"
url = "{redis}"
preload = ["shop"]

[supervisors.mail]
connection = "shop"
queues = ["passwords", "emails"]
max_processes = 9
shutdown_grace = 1

[supervisors.billing]
connection = "billing"
queues = ["invoices"]
max_processes = 4
shutdown_grace = 1

[waits]
emails = {threshold}

[alerts]
interval = 2
resolve_after = 2

[alerts.slack]
webhook_url = "{webhook}"

[dashboard]
url = "{dashboard}"
"""


class Command:
    """A `watchbill` command in a session of its own, so that Ctrl-C reaches only the demo, which stops it in order."""

    def __init__(self, folder: Path, *words: str) -> None:
        self.name = f"watchbill {words[0]}"
        self._log = folder / f"{words[0]}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "watchbill", *words],
                cwd=folder,
                env={**os.environ, "TMPDIR": str(folder)},  # so that their files go with the folder
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def _family(self) -> list[psutil.Process]:
        if self.process.poll() is not None:
            return []
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def stop(self) -> None:
        family = self._family()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_SECONDS)
        for member in [*self._family(), *family]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()


@dataclass
class DemoServices:
    server: RedisServer
    posts: list[Post]
    project: Project
    commands: list[Command]


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A signal between starting a process and noting it, or during the clean-up, would leave that process behind."""
    caught: list[int] = []
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


def forget_users_settings() -> None:
    """CELERY_BROKER_URL alone would send the flood to a real broker."""
    for name in list(os.environ):
        if name.startswith(("WATCHBILL_", "CELERY_", "RQ_", "DJANGO_")):
            del os.environ[name]


@contextmanager
def start_services(dashboard_port: int | None) -> Iterator[DemoServices]:
    stack = ExitStack()
    try:
        with _uninterrupted():
            services = _build(stack, dashboard_port)
        yield services
    finally:
        with _uninterrupted():
            stack.close()


def _build(stack: ExitStack, dashboard_port: int | None) -> DemoServices:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="watchbill-demo-")))
    server = stack.enter_context(RedisServer(folder / "redis"))
    posts: list[Post] = []
    slack = stack.enter_context(webhook(posts))
    os.environ["SHOP_REDIS_URL"] = server.url
    (folder / "shop.py").write_bytes(resources.files(__package__).joinpath("shop.py").read_bytes())
    dashboard = f"http://127.0.0.1:{dashboard_port}" if dashboard_port else ""
    file = folder / "watchbill.toml"
    file.write_text(CONFIG.format(redis=server.url, threshold=THRESHOLD, webhook=slack, dashboard=dashboard))
    commands = []
    for words in [["run"], *([["dashboard", "--port", str(dashboard_port)]] if dashboard_port else [])]:
        commands.append(Command(folder, *words))
        stack.callback(commands[-1].stop)
    return DemoServices(server, posts, open_project(load_config(file)), commands)

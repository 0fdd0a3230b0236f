"""A user's project in a temporary folder: its config, its processes and a stock producer."""

import contextlib
import gc
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil

from support.waiting import until

APPS = Path(__file__).parent / "apps"


def family(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        return [root, *root.children(recursive=True)]
    return []


def signal_all(members, *signals):
    for sent in signals:
        for member in members:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.send_signal(sent)


def kill_family(process):
    """Kill a process and all that it started, as the loss of a host would."""
    if process.poll() is None:
        signal_all(family(process), signal.SIGSTOP)
        signal_all(family(process), signal.SIGKILL)
    process.wait()


def gone(member):
    try:
        return not member.is_running() or member.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Site:
    def __init__(self, framework, server, folder):
        self.framework, self.server, self.folder = framework, server, folder
        self.url, self.redis = server.url, server.client
        self.journal = folder / "journal"
        self.journal.touch()
        self.celery_conf, self.modules, self.env, self.processes = {}, [], {}, []
        self.names_store = False

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        for process in self.processes:
            kill_family(process)
            print(f"--- {process.args}\n{self.log(process)[-6000:]}")
        if "result_backend" in self.celery_conf:
            # A result that is collected after its Redis has gone redials it for most of a minute, in some later test.
            gc.collect()

    @property
    def broker_url(self):
        return self.celery_conf.get("broker_url", self.url)

    def run_on(self, broker_url):
        """Make a RabbitMQ the broker, and this site's Redis a store that `run` accepts."""
        self.celery_conf["broker_url"], self.names_store = broker_url, True
        self.redis.config_set("appendfsync", "no")
        self.redis.config_set("appendonly", "yes")
        return self

    def add_module(self, name, source):
        """Add a module to the application. Call it before `configure`."""
        (self.folder / f"{name}.py").write_text(textwrap.dedent(source))
        if name not in self.modules:
            self.modules.append(name)

    def configure(self, extra="", connection=None, **supervisor):
        """Write watchbill.toml: the connection `main`, the supervisor `pool` if given settings, then `extra`."""
        source = {"app": "celery_site:app"}
        if self.framework == "rq":
            source = {"url": self.url, "preload": ["jobs", *self.modules]}
        tables = {"connections.main": {"adapter": self.framework, **source, **(connection or {})}}
        if self.names_store:
            tables["store"] = {"url": self.url}
        if supervisor:
            tables["supervisors.pool"] = {"queues": ["q"], **supervisor}
        lines = [
            line
            for name, table in tables.items()
            for line in [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
        ]
        (self.folder / "watchbill.toml").write_text("\n".join([*lines, textwrap.dedent(extra), ""]))

    def environ(self):
        return {
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": f"{APPS}{os.pathsep}{self.folder}",
            "C_FORCE_ROOT": "1",
            "SITE_JOURNAL": str(self.journal),
            "SITE_REDIS_URL": self.url,
            "SITE_CELERY_CONF": json.dumps(self.celery_conf),
            "SITE_MODULES": " ".join(self.modules),
            **self.env,
        }

    def spawn(self, *command):
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                command, env=self.environ(), cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        self.processes.append(process)
        return process

    def log(self, process):
        return (self.folder / f"{self.processes.index(process)}.log").read_text(errors="replace")

    def run(self, *command, input=""):
        return subprocess.run(
            command, env=self.environ(), cwd=self.folder, input=input, capture_output=True, text=True, timeout=120
        )

    def ask(self, *words):
        """The JSON that a watchbill command prints."""
        answer = self.run("watchbill", *words, "--json")
        assert answer.stdout, answer.stderr
        return json.loads(answer.stdout)

    def start(self, *flags):
        """`watchbill run`, once its supervisors serve their queues."""
        process = self.spawn("watchbill", "run", *flags)
        until(lambda: "Watchbill is running" in self.log(process) or process.poll() is not None)
        assert process.poll() is None, self.log(process)
        return process

    def stock_worker(self, *flags, queue="q"):
        if self.framework == "rq":
            return self.spawn("rq", "worker", queue, "-u", self.url, *flags)
        quiet = ["--without-gossip", "--without-mingle", "-n", f"stock{len(self.processes)}@site"]
        return self.spawn("celery", "-A", "celery_site", "worker", "-Q", queue, "-c", "1", *quiet, *flags)

    def project(self):
        """The project in this process, by URL, so that the application is not imported here."""
        from watchbill.adapters.projects.opening import open_project
        from watchbill.core.config import load_config

        config = load_config(self.folder / "watchbill.toml", dashboard=False)
        prefix = self.celery_conf.get("broker_transport_options", {}).get("global_keyprefix")
        main = config.connections["main"]
        url = self.broker_url if self.names_store else self.url
        bare = {"app": None, "url": url, "preload": (), "key_prefix": prefix or main.key_prefix}
        return open_project(config.model_copy(update={"connections": {"main": main.model_copy(update=bare)}}))

    def celery(self):
        from celery import Celery

        app = Celery(broker=self.url, set_as_current=False)
        app.conf.update(self.celery_conf)
        return app

    def queue(self, name="q"):
        from rq import Queue

        return Queue(name, connection=self.redis)

    def send(self, job, *args, queue="q", **options):
        """Enqueue through the framework's own producer. Returns the job's id."""
        return self.send_many(job, [args], queue=queue, **options)[0]

    def send_many(self, job, calls, queue="q", **options):
        name = job if "." in job else f"jobs.{job}"
        if self.framework == "rq":
            target = self.queue(queue)
            return [
                made.id for made in target.enqueue_many([target.prepare_data(name, args, **options) for args in calls])
            ]
        with self.celery() as app, app.producer_or_acquire() as producer:
            return [app.send_task(name, args, queue=queue, producer=producer, **options).id for args in calls]

    def raise_flag(self, name):
        Path(f"{self.journal}.{name}").touch()

    def events(self, event, prefix=""):
        rows = (json.loads(line) for line in self.journal.read_text().split("\n")[:-1])
        return [row for row in rows if row["event"] == event and row["tag"].startswith(prefix)]

    def tags(self, event, prefix=""):
        return [row["tag"] for row in self.events(event, prefix)]

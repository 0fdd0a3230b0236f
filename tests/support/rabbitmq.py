"""A private RabbitMQ node on free loopback ports. RABBITMQ_BIN names the folder of another build's scripts."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path
from urllib.parse import quote

import httpx
import kombu
import psutil
import pytest

from support.site import gone, signal_all
from support.waiting import until
from watchbill.core.redis.private_server import free_port

USER, PASSWORD = "tester", "rabbit-s3cret"
# Few threads, and none that spins while idle: the tests share the machine with the node.
ERLANG_FLAGS = (
    "+S 2:2 +SDcpu 1:1 +SDio 2 +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}"
)
SETTINGS = """
listeners.tcp.default = 127.0.0.1:{port}
listeners.ssl.default = 127.0.0.1:{tls_port}
ssl_options.cacertfile = {cert}
ssl_options.certfile = {cert}
ssl_options.keyfile = {key}
management.tcp.ip = 127.0.0.1
management.tcp.port = {http_port}
default_user = {user}
default_pass = {password}
collect_statistics_interval = 500
disk_free_limit.absolute = 1MB
"""


def scripts_folder():
    # The rabbitmq-server on Debian's PATH is a wrapper that switches to the system's user and folders.
    if named := os.environ.get("RABBITMQ_BIN"):
        return Path(named).absolute()
    for found in ("/usr/lib/rabbitmq/bin/rabbitmq-server", shutil.which("rabbitmq-server")):
        if found and Path(found).exists():
            return Path(found).parent
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return stop("RabbitMQ is not installed: install rabbitmq-server, or set RABBITMQ_BIN")


class RabbitNode:
    """`settings` are more lines for rabbitmq.conf. All that the node is lies in `folder`, so processes can share it."""

    def __init__(self, folder, settings=""):
        self.folder, self.scripts = folder, scripts_folder()
        self.cert, self._children = folder / "cert.pem", []
        if not (folder / "ports.json").exists():
            self._lay_out(settings)
        self.port, self.tls_port, self.http_port, *self._erlang_ports = json.loads((folder / "ports.json").read_text())
        self.management_url = f"http://{USER}:{PASSWORD}@127.0.0.1:{self.http_port}"
        self.url = Vhost(self, "/").url

    def _lay_out(self, settings):
        self.folder.mkdir(parents=True, exist_ok=True)
        ports = set()
        while len(ports) < 5:
            ports.add(free_port())
        key = self.folder / "key.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            ["openssl", *request.split(), "-keyout", key, "-out", self.cert], check=True, capture_output=True
        )
        listeners = dict(zip(("port", "tls_port", "http_port"), ports, strict=False))
        ours = SETTINGS.format(**listeners, cert=self.cert, key=key, user=USER, password=PASSWORD)
        (self.folder / "rabbitmq.conf").write_text(f"{ours}{settings}\n")
        (self.folder / "enabled_plugins").write_text("[rabbitmq_management].")
        (self.folder / "ports.json").write_text(json.dumps(list(ports)))

    def _environ(self):
        epmd_port, distribution_port = self._erlang_ports
        places = {
            "CONFIG_FILE": "rabbitmq.conf",
            "CONF_ENV_FILE": "absent-env.conf",
            "ADVANCED_CONFIG_FILE": "advanced.config",
            "ENABLED_PLUGINS_FILE": "enabled_plugins",
            "MNESIA_BASE": "data",
            "LOG_BASE": "logs",
        }
        return {
            **{f"RABBITMQ_{name}": str(self.folder / place) for name, place in places.items()},
            "PATH": f"{self.scripts}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_ZFLAGS": ERLANG_FLAGS,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(epmd_port),
            "RABBITMQ_DIST_PORT": str(distribution_port),
            "RABBITMQ_NODENAME": f"test-{self.port}@localhost",
            # A channel looks for deliveries past consumer_timeout at each tick, which is otherwise a minute.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-rabbit channel_tick_interval 500 -rabbit quorum_tick_interval 500",
        }

    def start(self):
        """Return once it serves. After `stop` or `kill`, it starts again on the same ports and files."""
        log, env = self.folder / "output.log", self._environ()
        with log.open("a") as output:
            # Our own epmd, since the one that a node starts is a daemon that outlives it.
            self._children = [
                subprocess.Popen([name], env=env, cwd=self.folder, stdout=output, stderr=output, start_new_session=True)
                for name in ("epmd", "rabbitmq-server")
            ]
        (self.folder / "pids.json").write_text(json.dumps([child.pid for child in self._children]))
        try:
            until(lambda: self._children[1].poll() is not None or self._serves(), timeout=150, step=0.2)
            assert self._children[1].poll() is None, f"RabbitMQ did not start: {log.read_text()[-3000:]}"
        except BaseException:
            self.kill()
            raise

    def _serves(self):
        with contextlib.suppress(Exception), Vhost(self, "/").connect() as connection:
            return connection.channel() and self.api("GET", "overview")

    @property
    def running(self):
        return (self.folder / "pids.json").exists()

    def processes(self):
        """epmd, the start script, and then Erlang's processes."""
        found = []
        for pid in json.loads((self.folder / "pids.json").read_text()) if self.running else []:
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        return found

    def stop(self):
        """An orderly shutdown, as in a restart for an upgrade."""
        script = self.processes()[1]
        script.terminate()
        until(lambda: gone(script))
        self.kill()

    def kill(self):
        members = self.processes()
        signal_all(members, signal.SIGKILL)
        until(lambda: all(map(gone, members)))
        for child in self._children:
            child.wait()
        (self.folder / "pids.json").unlink(missing_ok=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *failure):
        self.kill()

    def api(self, method, path, **body):
        url = f"{self.management_url}/api/{path}"
        answer = httpx.request(method, url, json=body or None, trust_env=False, verify=False, timeout=60)
        return answer.raise_for_status().json() if answer.content or answer.is_error else None

    def ctl(self, *words):
        """rabbitmqctl, which takes a second or two. `ctl("set_vm_memory_high_watermark", "0")` raises an alarm."""
        command = [self.scripts / "rabbitmqctl", *words]
        done = subprocess.run(command, env=self._environ(), capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextlib.contextmanager
    def vhost(self, name=None):
        made = Vhost(self, name or f"v{uuid.uuid4().hex[:12]}")
        self.api("PUT", f"vhosts/{made.quoted}", description="test")
        made.permit(USER)
        try:
            yield made
        finally:
            if self.running:
                self.api("DELETE", f"vhosts/{made.quoted}")


class Vhost:
    def __init__(self, node, name):
        self.node, self.name, self.quoted = node, name, quote(name, safe="")
        self.url = self.url_for(USER, PASSWORD)
        self.tls_url = f"amqps://{USER}:{PASSWORD}@127.0.0.1:{node.tls_port}/{self.quoted}"
        self.management_url = node.management_url

    def url_for(self, user, password):
        return f"amqp://{user}:{quote(password, safe='')}@127.0.0.1:{self.node.port}/{self.quoted}"

    def permit(self, user, configure=".*", write=".*", read=".*"):
        self.node.api("PUT", f"permissions/{self.quoted}/{user}", configure=configure, write=write, read=read)

    def add_user(self, password=PASSWORD, tags="", **permissions):
        """A new user with these patterns for configure, write and read. Returns the broker URL for that user."""
        user = f"u{uuid.uuid4().hex[:12]}"
        self.node.api("PUT", f"users/{user}", password=password, tags=tags)
        self.permit(user, **permissions)
        return self.url_for(user, password)

    def connect(self):
        return kombu.Connection(self.url, connect_timeout=30, transport_options={"max_retries": 0})

    def depth(self, queue):
        """Messages that are ready, as of now, or None if there is no such queue."""
        with self.connect() as connection, contextlib.suppress(*connection.channel_errors):
            return connection.channel().queue_declare(queue, passive=True).message_count
        return None

    def drop_connections(self):
        """Close every client's connection from the broker's side. Returns how many it knew of."""
        listed = self.node.api("GET", f"vhosts/{self.quoted}/connections")
        for connection in listed:
            with contextlib.suppress(httpx.HTTPStatusError):
                self.node.api("DELETE", f"connections/{quote(connection['name'], safe='')}")
        return len(listed)


@contextlib.contextmanager
def shared_node(folder):
    """One node for all the processes that name `folder`. The first in starts it, and the last out ends it."""
    folder.mkdir(exist_ok=True)
    with (folder / "turn.lock").open("w") as turn, (folder / "users.lock").open("w") as users:
        fcntl.flock(turn, fcntl.LOCK_EX)
        node = RabbitNode(folder)
        if not node.running:
            node.start()
        fcntl.flock(users, fcntl.LOCK_SH)
        fcntl.flock(turn, fcntl.LOCK_UN)
        try:
            yield node
        finally:
            fcntl.flock(turn, fcntl.LOCK_EX)
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                node.kill()
            fcntl.flock(users, fcntl.LOCK_UN)

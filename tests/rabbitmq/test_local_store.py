"""The store on this host, for a project that has no Redis."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.site import gone
from support.waiting import until

from watchbill.core.errors import UnreachableError
from watchbill.core.local_store.endpoint import LocalStore

USER = """
import sys
from watchbill.core.local_store.endpoint import LocalStore
redis = LocalStore.of("amqp://broker").connect()
for line in sys.stdin:
    print(redis.incr("uses"), redis.info()["process_id"], flush=True)
"""


def start():
    return subprocess.Popen([sys.executable, "-c", USER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def use(user):
    print(file=user.stdin, flush=True)
    uses, pid = map(int, user.stdout.readline().split())
    return uses, psutil.Process(pid)


def test_commands_share_one_server_that_ends_with_the_last_and_keeps_its_data(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ("too long for a socket " * 6)))
    with start() as first, start() as second:
        (_, server), (uses, same) = use(first), use(second)
        assert (uses, same) == (2, server)
        assert all(each.family.name == "AF_UNIX" for each in server.net_connections("all"))
        first.kill()
        first.wait()
        assert use(second) == (3, server)
        server.terminate()  # as when the service that started it stops
        until(lambda: not server.is_running())  # a zombie's other threads may still hold its sockets open
        uses, server = use(second)
        assert uses == 4
        second.kill()
    until(lambda: gone(server))
    with start() as later:
        assert use(later)[0] == 5


def test_a_damaged_store_names_its_folder():
    store = LocalStore.of("amqp://damaged")
    Path(str(store), "store.rdb").write_text("not a snapshot")
    with pytest.raises(UnreachableError, match=f"{store}/store.log"):
        store.check()

"""A primary and a replica behind one name, as a hosted Redis has them."""

import contextlib
import socket
import socketserver
import threading

from support.waiting import until
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.private_server import RedisServer


class _Forwarding(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            back = threading.Thread(target=_copy, args=(upstream, self.request), daemon=True)
            back.start()
            _copy(self.request, upstream)
            back.join()


def _copy(source, sink):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _is_settled(info):
    return info["master_link_status"] == "up" and not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])


class Name(socketserver.ThreadingTCPServer):
    """Stands for a DNS name: new connections go to the port `target`, and open ones stay where they are."""

    daemon_threads, request_queue_size = True, 512

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Forwarding)
        self.target, self.port = target, self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class NamedRedis:
    """Use it as a `RedisServer`: `url`, `port` and `client` go by the name, and `process` is the primary's."""

    def __init__(self, folder, *options, binary=None):
        options = ("--repl-diskless-sync-delay", "0", *options)
        self.primary, self.replica = (RedisServer(folder / each, *options, binary=binary) for each in "ab")

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for server in (self.primary, self.replica):
                stack.enter_context(server)
            self.name = Name(self.primary.port)
            stack.callback(self.name.close)
            self.replica.client.replicaof("127.0.0.1", self.primary.port)
            self._stack = stack.pop_all()
        self.port, self.url = self.name.port, f"redis://127.0.0.1:{self.name.port}/0"
        self.client = Endpoint.from_url(self.url).connect()
        return self

    def __exit__(self, *failure):
        self._stack.close()

    @property
    def process(self):
        return self.primary.process

    def swap_roles(self):
        """The primary becomes a replica and keeps its clients. No write is lost: it waits for the replica first."""
        old, new = self.primary, self.replica
        until(lambda: old.client.info("replication").get("slave0", {}).get("state") == "online")
        # A replica that has just loaded its primary's data has it in its own log only after a rewrite.
        until(lambda: _is_settled(new.client.info()))
        old.client.execute_command("FAILOVER")
        until(lambda: old.client.info("replication")["master_failover_state"] == "no-failover", step=0.01)
        assert new.client.info("replication")["role"] == "master"
        self.primary, self.replica = new, old

    @contextlib.contextmanager
    def losing_writes(self):
        """A failover in which the new primary lacks what is written inside the block."""
        old, new = self.primary, self.replica
        until(lambda: new.client.info("replication")["master_link_status"] == "up")
        written = old.client.info("replication")["master_repl_offset"]
        until(lambda: new.client.info("replication")["master_repl_offset"] >= written)
        new.client.replicaof("NO", "ONE")
        yield
        old.client.replicaof("127.0.0.1", new.port)
        self.primary, self.replica = new, old
        self.move_name()

    def move_name(self):
        self.name.target = self.primary.port
        self.client.connection_pool.disconnect()

    def fail_over(self):
        self.swap_roles()
        self.move_name()

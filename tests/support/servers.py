"""Redis servers behind TLS, ACLs, a socket and Sentinel, and stand-ins for those that we cannot install."""

import contextlib
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

from support.waiting import until
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.private_server import RedisServer, free_port, server_binary

PASSWORD = "p@ss/w:rd#?;&=+ é"


@contextlib.contextmanager
def guarded_server(folder):
    """One server with every way in. The default user stays open, for the test's own client."""
    cert, key, tls_port = folder / "cert.pem", folder / "key.pem", free_port()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", *request.split(), *names, "-keyout", key, "-out", cert], check=True, capture_output=True)
    tls = f"--tls-port {tls_port} --tls-cert-file {cert} --tls-key-file {key} --tls-auth-clients no"
    with tempfile.TemporaryDirectory() as short:  # a socket's path is at most about 100 bytes
        socket = Path(short) / "redis.sock"
        with RedisServer(folder, *tls.split(), "--unixsocket", str(socket)) as server:
            server.client.execute_command("ACL", "SETUSER", "app", "on", f">{PASSWORD}", "~*", "+@all", "-@dangerous")
            yield SimpleNamespace(client=server.client, port=server.port, tls_port=tls_port, cert=cert, socket=socket)


@contextlib.contextmanager
def sentinel(folder, master_port):
    """Yields the port of a Sentinel, with the password "watchword", that knows the master as "primary"."""
    port, file = free_port(), folder / "sentinel.conf"
    monitor = f"sentinel monitor primary 127.0.0.1 {master_port} 1"
    file.write_text(f"bind 127.0.0.1\nport {port}\ndir {folder}\nrequirepass watchword\n{monitor}\n")
    process = subprocess.Popen([server_binary(), file, "--sentinel"], stdout=subprocess.DEVNULL)

    def answers():
        with contextlib.suppress(Exception):
            return Endpoint.from_url(f"redis://:watchword@127.0.0.1:{port}").connect().ping()

    try:
        until(answers)
        yield port
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def server_that_says(info):
    """Yields the URL of a stand-in that answers INFO with `info`, and any other command with PONG."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while header := self.rfile.readline():
                words = [self.rfile.readline() for _ in range(2 * int(header[1:]))]
                self.wfile.write(b"$%d\r\n%s\r\n" % (len(info), info) if words[1] == b"INFO\r\n" else b"+PONG\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"redis://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()

"""A loopback HTTP server that is slow in each way that a real one can be."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAUSE = 0.05


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.asked.append(self.path)
        _, action, *rest = self.path.split("?")[0].split(";")[0].split("/")
        with contextlib.suppress(OSError):
            getattr(self, action)(*rest)

    do_POST = do_GET

    def log_message(self, *words):
        pass

    def answer(self, status=200, body=b"ok", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def trickle(self, count):
        while count and not self.server.closing.wait(PAUSE):
            self.wfile.write(b"x")
            count -= 1

    def ok(self):
        self.answer()

    def late(self, seconds):
        self.server.closing.wait(float(seconds))
        self.answer()

    def silent(self):
        self.server.closing.wait()
        self.close_connection = True

    def drip(self, count="100000"):
        self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: {count}\r\n\r\n".encode())
        self.trickle(int(count))

    def drip_headers(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Long: ")
        self.trickle(100_000)

    def hops(self, left):
        self.server.closing.wait(0.15)
        self.answer(302, Location=f"/hops/{int(left) - 1}" if int(left) else "/ok")

    def busy(self):
        self.server.closing.wait(0.15)
        self.answer(503)


@contextlib.contextmanager
def slow_server(tls=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.closing, server.asked = threading.Event(), []
    server.handle_error = lambda *_: None  # clients hang up on purpose
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.host = f"127.0.0.1:{server.server_port}"
    server.url = f"{'https' if tls else 'http'}://{server.host}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        server.closing.set()
        server.shutdown()
        server.server_close()

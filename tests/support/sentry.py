"""A loopback stand-in for Sentry, which keeps the errors that the real SDK sends it."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sentry_sdk.envelope import Envelope


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if event := Envelope.deserialize(gzip.decompress(body)).get_event():
            self.server.events.append(event)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class SentryStandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.events = []
        self.dsn = f"http://key@127.0.0.1:{self.server_port}/1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()

    def errors(self):
        """Each event's exception class, or its text if it came from a log line."""
        return [
            event["exception"]["values"][-1]["type"] if "exception" in event else str(event.get("logentry"))
            for event in self.events
        ]

"""Serving a handler with waitress."""

import logging
import socket
import threading
from collections.abc import Callable, Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from waitress import create_server, wasyncore

from watchbill.core.errors import WatchbillError
from watchbill.dashboard.http.messages import MAX_FORM_BYTES, Refusal, Request, Response


def _request(environ: WSGIEnvironment) -> Request:
    return Request(
        method=environ["REQUEST_METHOD"],
        prefix=environ["SCRIPT_NAME"],
        path=environ["PATH_INFO"].encode("latin-1").decode(errors="replace") or "/",
        query=environ["QUERY_STRING"],
        headers={name[5:].lower().replace("_", "-"): text for name, text in environ.items() if name[:5] == "HTTP_"},
        form=environ["wsgi.input"].read().decode(errors="replace"),
        client=environ["REMOTE_ADDR"],
    )


class Server:
    """Listens from the moment that it is made. Port 0 picks a free one."""

    def __init__(self, handle: Callable[[Request], Response], host: str, port: int, threads: int = 8) -> None:
        self._handle = handle
        family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            listener = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            raise WatchbillError(f"Cannot listen on {shown}:{port}: {error}") from None
        self.url = f"http://{shown}:{listener.getsockname()[1]}"
        # It warns whenever a request waits for a thread, as a page's own files often do.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._channels: dict[int, object] = {}
        self._server = create_server(
            self._answer,
            map=self._channels,
            sockets=[listener],
            threads=threads,
            ident="watchbill",
            max_request_body_size=MAX_FORM_BYTES,
            max_request_header_size=MAX_FORM_BYTES,
            asyncore_use_poll=True,
            clear_untrusted_proxy_headers=False,  # SignIn weighs X-Forwarded-For itself
        )
        self._thread = threading.Thread(target=self.run, name="watchbill-http", daemon=True)

    def run(self) -> None:
        self._server.run()

    def start(self) -> None:
        """Run in a thread that does not keep the process alive."""
        self._thread.start()

    def stop(self) -> None:
        pulled = threading.Event()

        def close() -> None:
            """In the loop's own thread, which ends when no socket is left."""
            pulled.wait(1)  # a request may have woken it first, and the trigger must stay open until it is pulled
            wasyncore.close_all(self._channels)

        self._server.task_dispatcher.shutdown(timeout=1)
        self._server.trigger.pull_trigger(close)
        pulled.set()
        self._thread.join(1)

    def _answer(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            response = self._handle(_request(environ))
        except Refusal as refusal:
            response = refusal.response()
        headers = [*response.headers.items(), ("Content-Length", str(len(response.body)))]
        start_response(f"{response.status.value} {response.status.phrase}", headers)
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [response.body]

"""Talking to a web program that a test has started."""

import contextlib

import httpx

from support.waiting import until


@contextlib.contextmanager
def client_of(port, path="/"):
    """A client, once the program answers."""

    def answers():
        with contextlib.suppress(httpx.TransportError):
            return web.get(path)

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as web:
        until(answers)
        yield web

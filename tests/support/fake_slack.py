"""A Slack on loopback, with webhooks and a bot. It refuses what Slack documents that it refuses."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl

from watchbill.cli.demo import local_slack

BURST = 3  # Slack allows short bursts above one message a second


@dataclass
class Post(local_slack.Post):
    at: float
    channel: str  # for a webhook, the last part of its address
    ts: str


class Reply(NamedTuple):
    status: int
    body: str
    retry_after: int | None = None


def fault_in(message: dict[str, Any]) -> str | None:
    """Slack's name for what is wrong with a message, if anything is."""
    blocks = message.get("blocks") or []
    if not blocks and not message.get("text"):
        return "no_text"
    if len(message.get("text", "")) > 4000:
        return "msg_too_long"
    total = 0
    for block in blocks:
        texts = [*([block["text"]] if "text" in block else []), *block.get("elements", [])]
        fields = block.get("fields", [])
        limit = 150 if block["type"] == "header" else 3000
        sizes = [(len(part["text"]), limit) for part in texts] + [(len(part["text"]), 2000) for part in fields]
        if len(blocks) > 50 or len(fields) > 10 or not all(0 < size <= most for size, most in sizes):
            return "invalid_blocks"
        total += sum(size for size, _ in sizes)
    return "msg_blocks_too_long" if total > 12_000 else None


class FakeSlack:
    """Serves webhooks under `webhook_url`, and the bot's methods under `api_url` for `token`."""

    token = "xoxb-fake"

    def __init__(self) -> None:
        self.posts: list[Post] = []
        self.edits: list[Post] = []
        self.files: list[dict[str, Any]] = []  # content, channel_id, thread_ts
        self.refused: list[Reply] = []
        self.pings = 0  # GET requests, as a heartbeat makes
        self.faults: deque[Reply] = deque()  # given in turn, before anything is accepted
        self.answering = threading.Event()  # while it is clear, requests hang and are then dropped
        self.answering.set()
        self.hung = 0
        self.answer_after = 0.0  # seconds between taking a message and saying so
        self._uploads: list[bytes] = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.webhook_url, self.api_url = f"{self.url}/services/alerts", f"{self.url}/api/"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *failure: object) -> None:
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def about(self, word: str) -> list[Post]:
        return [post for post in self.posts if post.mentions(word)]

    def answer(self, path: str, authorization: str | None, body: bytes) -> Reply:
        with self._lock:
            reply = self.faults.popleft() if self.faults else self._route(path, authorization, body)
            if reply.status != 200 or '"error"' in reply.body:
                self.refused.append(reply)
            return reply

    def _route(self, path: str, authorization: str | None, body: bytes) -> Reply:
        folder, _, name = path.strip("/").partition("/")
        if folder == "upload":
            self._uploads[int(name)] = body
            return Reply(200, "OK")
        fields = json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode()))
        if folder == "services":
            fault = self._post(name, fields).get("error")
            return (
                Reply(429, "rate_limited", 1) if fault == "ratelimited" else Reply(400 if fault else 200, fault or "ok")
            )
        if folder != "api":
            return Reply(404, "no_service")
        result = self._call(name, fields) if authorization == f"Bearer {self.token}" else {"error": "invalid_auth"}
        text = json.dumps({"ok": "error" not in result, **result})
        return Reply(429, text, 1) if result.get("error") == "ratelimited" else Reply(200, text)

    def _call(self, method: str, fields: dict[str, Any]) -> dict[str, Any]:
        if method == "chat.postMessage":
            return self._post(fields["channel"].removeprefix("#").removeprefix("C-"), fields)
        if method == "chat.update":
            # Edits and uploads take a channel's id, never its name.
            if not any((f"C-{post.channel}", post.ts) == (fields["channel"], fields["ts"]) for post in self.posts):
                return {"error": "message_not_found"}
            if fault := fault_in(fields):
                return {"error": fault}
            self.edits.append(Post(fields, time.time(), fields["channel"].removeprefix("C-"), fields["ts"]))
            return {}
        if method == "files.getUploadURLExternal":
            self._uploads.append(b"")
            id = str(len(self._uploads) - 1)
            return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}
        if method == "files.completeUploadExternal" and fields.get("channel_id", "").startswith("C-"):
            files = json.loads(fields["files"])
            self.files.append({**fields, "content": self._uploads[int(files[0]["id"])]})
            return {"files": files}
        return {"error": "invalid_arguments"}

    def _post(self, channel: str, message: dict[str, Any]) -> dict[str, Any]:
        now = time.time()
        if fault := fault_in(message):
            return {"error": fault}
        if sum(post.channel == channel and now - post.at < BURST - 1 for post in self.posts) >= BURST:
            return {"error": "ratelimited"}
        self.posts.append(Post(message, now, channel, f"{now:.6f}"))
        return {"channel": f"C-{channel}", "ts": self.posts[-1].ts}


def _handler(slack: FakeSlack) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            slack.pings += 1
            self._reply(Reply(200, "OK"))

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if slack.answering.is_set():
                reply = slack.answer(self.path, self.headers.get("Authorization"), body)
                time.sleep(slack.answer_after)
                with suppress(ConnectionError):  # The sender has given up.
                    self._reply(reply)
            else:
                slack.hung += 1
                slack.answering.wait()

        def _reply(self, reply: Reply) -> None:
            self.send_response(reply.status)
            if reply.retry_after is not None:
                self.send_header("Retry-After", str(reply.retry_after))
            self.send_header("Content-Length", str(len(reply.body.encode())))
            self.end_headers()
            self.wfile.write(reply.body.encode())

        def log_message(self, format: str, *args: Any) -> None:
            """Requests are kept in `posts`, not printed."""

    return Handler

"""The demo's steps. Each waits for something that really happens, and fails if it does not."""

import html
import time
from collections.abc import Callable
from contextlib import closing

from rich.panel import Panel
from rich.text import Text
from slack_sdk import WebhookClient
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler

from watchbill.cli.demo.customers import INVOICES, OFFERS, Customers
from watchbill.cli.demo.local_slack import Post
from watchbill.cli.demo.setup import THRESHOLD, DemoServices
from watchbill.cli.output import console, printable
from watchbill.core.status import QueueStatus
from watchbill.core.waits import read_status

QUEUES = ("passwords", "emails", "invoices")
# Timed apart, so that a busy machine that starts slowly still has time for the scenario.
START_SECONDS = 60
SCENARIO_SECONDS = 45
STEP = 0.2
SEND_EVERY = 1
ROW_EVERY = 2


class ScenarioError(Exception):
    """What the demo came to show did not happen."""


class Scenario:
    def __init__(self, services: DemoServices, webhook: str | None) -> None:
        self._services, self._webhook = services, webhook
        self._customers = Customers(services.server.url, services.server.client)
        self._queues: dict[str, QueueStatus] = {}
        self._peak = dict.fromkeys(QUEUES, 0)
        self._began = time.monotonic()
        self._deadline = self._began + START_SECONDS
        self._next_send = self._next_row = 0.0

    def run(self, dashboard: str | None, *, keep: bool) -> None:
        with closing(self._customers):
            self._open(dashboard)
            self._flood()
            if keep:
                _say(f"The shop stays open{f' at {dashboard}' if dashboard else ''}. Ctrl-C ends it.")
                self._stay_open()

    def _open(self, dashboard: str | None) -> None:
        commands = self._services.commands
        self._until("the workers did not start", lambda: "Watchbill is running" in commands[0].output, busy=False)
        if dashboard:
            self._until("the dashboard did not start", lambda: dashboard in commands[1].output, busy=False)
            _say(f"The dashboard is at {dashboard}")
        self._deadline = time.monotonic() + SCENARIO_SECONDS
        _say("A quiet day. Celery serves `passwords` and `emails`, and RQ serves `invoices`.")
        console.print(" " * 5 + "".join(f"{name:>23}" for name in QUEUES), style="bold")
        console.print(" time" + f"{'jobs   wait procs':>23}" * len(QUEUES), style="dim")
        self._until("no job ran", lambda: all(self._figure(name, "throughput") >= 2 for name in QUEUES))

    def _flood(self) -> None:
        calm = {name: self._figure(name, "processes") for name in QUEUES}
        _say(f"A sale begins: {OFFERS} emails and {INVOICES} invoices. An email may wait {THRESHOLD} s.")
        self._customers.flood()
        self._until("the pools did not grow", lambda: all(self._peak[name] > calm[name] for name in QUEUES[1:]))
        _say("The pools grow, but only up to max_processes.")
        self._until("no alert came", lambda: self._posts(resolved=False))
        self._show(self._posts(resolved=False)[0], "red")
        self._until("no all-clear came", lambda: self._posts(resolved=True))
        self._show(self._posts(resolved=True)[0], "green")
        growth = ", and ".join(f"`{name}` from {calm[name]:g} to {self._peak[name]}" for name in QUEUES[1:])
        _say(f"The flood is over. Processes grew for {growth}.")
        console.print("For your own project: `watchbill init`, then `watchbill run`.")

    def _stay_open(self) -> None:
        try:
            while True:
                self._check_commands()
                self._customers.send_usual_jobs()
                time.sleep(SEND_EVERY)
        except KeyboardInterrupt:
            return  # the way to end it, once the scenario is over

    def _posts(self, *, resolved: bool) -> list[Post]:
        return [
            post for post in self._services.posts if post.mentions("emails") and post.mentions("resolved") == resolved
        ]

    def _figure(self, queue: str, name: str) -> float:
        return getattr(self._queues.get(queue), name, None) or 0

    def _until(self, failure: str, happened: Callable[[], object], *, busy: bool = True) -> None:
        while not happened():
            self._check_commands()
            if time.monotonic() > self._deadline:
                raise ScenarioError(
                    f"{failure} in time. `watchbill run` said:\n{self._services.commands[0].output[-2000:]}"
                )
            time.sleep(STEP)
            if busy:
                self._step()

    def _check_commands(self) -> None:
        for command in self._services.commands:
            if command.process.poll() is not None:
                raise ScenarioError(f"`{command.name}` ended early. It said:\n{command.output[-2000:]}")

    def _step(self) -> None:
        now = time.monotonic()
        if now >= self._next_send:
            self._next_send = now + SEND_EVERY
            self._customers.send_usual_jobs()
        self._queues = {queue.queue: queue for queue in read_status(self._services.project).queues}
        self._peak = {name: max(peak, int(self._figure(name, "processes"))) for name, peak in self._peak.items()}
        if now >= self._next_row:
            self._next_row = now + ROW_EVERY
            console.print(Text.assemble(f"{now - self._began:4.0f}s", *(self._cell(name) for name in QUEUES)))

    def _cell(self, name: str) -> Text:
        queue = self._queues.get(name)
        if queue is None or queue.depth is None or queue.wait_s is None or queue.processes is None:
            return Text(f"{'-':>23}")
        late = queue.wait_s > queue.threshold_s
        return Text(f"{queue.depth:10}{queue.wait_s:6.1f}s{queue.processes:6}", style="red" if late else "")

    def _show(self, post: Post, colour: str) -> None:
        title = "Slack: sent to your webhook" if self._webhook else "Slack (a local fake)"
        if self._webhook:
            _pass_on(post, self._webhook)
        console.print(Panel(printable(html.unescape(post.text)), title=title, title_align="left", border_style=colour))


def _say(text: str) -> None:
    console.print(f"\n{text}", style="bold", soft_wrap=True)


def _pass_on(post: Post, webhook: str) -> None:
    """The fake Slack takes each message first, so that the terminal can show just what Slack was sent."""
    try:
        answer = WebhookClient(webhook, timeout=5, retry_handlers=[RateLimitErrorRetryHandler()]).send_dict(
            post.message
        )
    except Exception as error:  # named by its type, since its text may quote the address
        raise ScenarioError(f"your webhook did not answer ({type(error).__name__}).") from None
    if answer.status_code != 200 or answer.body.lstrip().startswith("<"):
        raise ScenarioError(f"your webhook did not take the message (HTTP {answer.status_code}). Check its address.")

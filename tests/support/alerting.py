"""Helpers for tests of alerts: made-up statuses for the pure steps, and a checker in this process."""

import contextlib

from watchbill.alerts.checker.check import step
from watchbill.alerts.checker.checker import Checker
from watchbill.alerts.detect import fleet, waits
from watchbill.alerts.detect.findings import Findings
from watchbill.alerts.incidents.clock import follow_step
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.incidents.state import State
from watchbill.core.config import Config
from watchbill.core.status import QueueStatus, Status

HOOK = {"webhook_url": "http://127.0.0.1:9/unused"}


def queue(name="q", wait=0.0, **figures):
    defaults = {"connection": "main", "threshold_s": 10, "depth": int(bool(wait))}
    return QueueStatus(queue=name, wait_s=wait, **(defaults | figures))


def config(**alerts):
    connections = {"main": {"adapter": "rq", "url": "redis://127.0.0.1:9"}}
    return Config.model_validate({"connections": connections, "alerts": {"slack": HOOK, "interval": 1, **alerts}})


class Timeline:
    """Checks at made-up times, with no Redis and no Slack."""

    def __init__(self, **alerts):
        self.config, self.state, self.mutes, self.notifications = config(**alerts), State(), [], []

    def check(self, at, *queues, checks_again=True, clock=None, **status):
        """The event and the subjects of each notification that this check queues."""
        follow_step(self.state, at, clock)
        findings = Findings(self.config, Status(at=at, queues=list(queues), **status))
        fleet.unreachable(findings)
        for detector in (waits.unknown, waits.long, waits.overdue, waits.predicted, fleet.silent, fleet.failing):
            detector(None, findings)
        self.outcome = step(self.state, findings, Routes(self.config.alerts), self.mutes, checks_again=checks_again)
        self.state = State.model_validate_json(self.state.model_dump_json())
        self.notifications += self.outcome.notifications
        return [
            (notification.event, *(each.queue or each.kind for each in notification.alerts))
            for notification in self.outcome.notifications
        ]


def settings(slack, alerts="interval = 0.2", *, bot=False, wait=0.3):
    """Config text for a quick checker that posts to the stand-in."""
    where = f'webhook_url = "{slack.webhook_url}"'
    if bot:
        where = f'token = "{slack.token}"\nchannel = "#alerts"\napi_url = "{slack.api_url}"'
    return f'[waits]\n"*" = {wait}\nnightly = 0\n[alerts]\n{alerts}\n[alerts.slack]\n{where}\n'


@contextlib.contextmanager
def checking(site):
    checker = Checker(site.project())
    checker.start()
    try:
        yield checker
    finally:
        checker.stop()

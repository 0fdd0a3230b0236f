"""Where each alert goes."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

from watchbill.alerts.alert import Alert
from watchbill.core.config.alerts import AlertSettings, Route, Selector
from watchbill.core.config.globs import matches

DUTY = "alerts"  # the checkers' election
HEARTBEAT = "heartbeat"  # among a checker's abilities, beside its destinations


@dataclass(frozen=True)
class Destination:
    name: str  # names its outbox and appears in logs, so it holds no secret
    way: Literal["webhook", "bot", "apprise"]
    address: str = field(repr=False)  # a URL, or a channel


class Routes:
    def __init__(self, settings: AlertSettings) -> None:
        self._main = _main(settings)
        self._routes = [(route, found) for route in settings.routes if (found := _routed(route, settings))]
        self._copies = [
            (entry, Destination(f"apprise {_digest(entry.url)}", "apprise", entry.url.strip()))
            for entry in settings.apprise
            if entry.url.strip()
        ]
        named = [self._main, *(found for _, found in [*self._routes, *self._copies])]
        self.destinations = {found.name: found for found in named if found}
        self.abilities = {*self.destinations, *([HEARTBEAT] if settings.heartbeat_url else [])}

    def may_thread(self, name: str) -> bool:
        """Of another checker's destination only the name is known."""
        found = self.destinations.get(name)
        return found.way == "bot" if found else not name.startswith(("apprise", "Slack webhook"))

    def of(self, alert: Alert) -> list[Destination]:
        """The first route that matches, or else the main channel; and every apprise entry that matches."""
        slack = next((found for route, found in self._routes if _selects(route, alert)), self._main)
        copies = [found for entry, found in self._copies if _selects(entry, alert)]
        return list(dict.fromkeys([slack, *copies] if slack else copies))


def _main(settings: AlertSettings) -> Destination | None:
    slack = settings.slack
    if slack and slack.token and slack.channel:
        return Destination("Slack", "bot", slack.channel)
    return Destination("Slack", "webhook", slack.webhook_url) if slack and slack.webhook_url else None


def _routed(route: Route, settings: AlertSettings) -> Destination | None:
    main = _main(settings)
    if main and main.address in (route.webhook_url, route.channel):
        return main
    if route.webhook_url:
        return Destination(f"Slack webhook {_digest(route.webhook_url)}", "webhook", route.webhook_url)
    if route.channel and settings.slack and settings.slack.token:
        return Destination(f"Slack {route.channel}", "bot", route.channel)
    return None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:8]


def _selects(selector: Selector, alert: Alert) -> bool:
    wanted = selector.connection, selector.queue, selector.kind, selector.severity
    actual = alert.connection, alert.queue, alert.kind, alert.severity
    return all(
        not patterns or (value is not None and matches(patterns, value))
        for patterns, value in zip(wanted, actual, strict=True)
    )

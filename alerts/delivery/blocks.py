"""A notification as a Slack message, within Slack's limits. Everything but our own link goes as plain text."""

import html
from typing import Any

from watchbill.alerts.delivery.wording import MAX_DETAILED, MAX_URL, headline, paragraphs
from watchbill.alerts.incidents.state import Notification

MAX_HEADER = 150
MAX_SECTION = 3000
MAX_TEXT = 3500
MAX_TOTAL = 10_000


def message(notification: Notification, now: float) -> dict[str, Any]:
    title, body = headline(notification), paragraphs(notification, now)
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(_fit(title, MAX_HEADER))}]
    if len(notification.alerts) > MAX_DETAILED:
        # A link's label would be read as markup, so links go by the number of their line.
        links = [_link(url, str(number)) for number, (_, url) in enumerate(body, 1)]
        lines = [f"{number}. {text}" if url else text for number, (text, url) in enumerate(body, 1)]
        blocks += [_section(text) for text in _packed([_fit(line, MAX_SECTION) for line in lines], "\n")]
        if any(links):
            blocks += [_context(text) for text in _packed(["Open in the dashboard:", *filter(None, links)], "  ")]
    else:
        room = min(MAX_SECTION, MAX_TOTAL // len(body))
        for text, url in body:
            link = _link(url, "Open in the dashboard")
            blocks.append(_section(_fit(text, room - len(link))))
            if link:
                blocks.append(_context(link))
    # Notifications and screen readers show only `text`, so it must stand alone.
    text = _fit("\n".join([title, *(f"{text} {url}" if url else text for text, url in body)]), MAX_TEXT)
    return {"text": text, "blocks": blocks, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _fit(text: str, limit: int) -> str:
    """Escaped and cut to `limit`, never in the middle of an entity."""
    escaped = _escape(text)
    if len(escaped) <= limit:
        return escaped
    cut = escaped[: limit - 1]
    if cut.rfind("&") > cut.rfind(";"):
        cut = cut[: cut.rfind("&")]
    return f"{cut}…"


def _packed(lines: list[str], gap: str) -> list[str]:
    sections = [lines[0]]
    for line in lines[1:]:
        if len(sections[-1]) + len(gap) + len(line) <= MAX_SECTION:
            sections[-1] += gap + line
        else:
            sections.append(line)
    return sections


def _link(url: str | None, label: str) -> str:
    return f"<{_escape(url)}|{label}>" if url and len(_escape(url)) <= MAX_URL else ""


def _context(links: str) -> dict[str, Any]:
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": links, "verbatim": True}]}


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text, "emoji": False}


def _section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": _plain(text)}

"""A letter as a Slack message, within Slack's limits. Everything but our own link goes as plain text."""

import html
from typing import Any

from watchbill.alerts.delivery.wording import MAX_DETAILED, headline, paragraphs
from watchbill.alerts.state import Letter

MAX_HEADER = 150
MAX_SECTION = 3000
MAX_TEXT = 3500
MAX_TOTAL = 10_000
MAX_URL = 1000


def message(letter: Letter, now: float) -> dict[str, Any]:
    title, body = headline(letter), paragraphs(letter, now)
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(_fit(title, MAX_HEADER))}]
    if len(letter.alerts) > MAX_DETAILED:
        blocks += [_section(text) for text in _packed([_fit(part.text, MAX_SECTION) for part in body])]
    else:
        room = min(MAX_SECTION, MAX_TOTAL // len(body))
        for text, url in body:
            link = f"<{_escape(url)}|Open in the dashboard>" if url else ""
            link = link if len(link) <= MAX_URL else ""
            blocks.append(_section(_fit(text, room - len(link))))
            if link:
                blocks.append({"type": "context", "elements": [{"type": "mrkdwn", "text": link, "verbatim": True}]})
    # Notifications and screen readers show only `text`, so it must stand alone.
    text = _fit("\n".join([title, *(part.text for part in body)]), MAX_TEXT)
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


def _packed(lines: list[str]) -> list[str]:
    sections = [lines[0]]
    for line in lines[1:]:
        if len(sections[-1]) + 1 + len(line) <= MAX_SECTION:
            sections[-1] += f"\n{line}"
        else:
            sections.append(line)
    return sections


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text, "emoji": False}


def _section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": _plain(text)}

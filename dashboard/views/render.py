"""Turning a page's values into HTML, and serving the files that it links to."""

from functools import cache
from hashlib import sha256
from http import HTTPStatus
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from watchbill.dashboard.http.messages import Refusal, Response
from watchbill.dashboard.views.formats import FILTERS
from watchbill.dashboard.views.page_context import Page

_HERE = Path(__file__).parents[1]
_KINDS = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".txt": "text/plain"}


@cache
def _files() -> dict[str, Response]:
    # Each link to a file carries a hash of them all, so browsers may keep it for good.
    keep = {"Cache-Control": "private, max-age=31536000, immutable"}
    return {
        file.name: Response.of(file.read_text("utf-8"), _KINDS[file.suffix], headers=keep)
        for file in sorted((_HERE / "static").iterdir())
        if file.suffix in _KINDS
    }


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(FILTERS)
    templates.globals["version"] = sha256(b"".join(file.body for file in _files().values())).hexdigest()[:12]
    return templates


def static(name: str) -> Response:
    if name not in _files():
        raise Refusal(HTTPStatus.NOT_FOUND, "There is no such file.")
    return _files()[name]


def render(page: Page, frame: dict[str, object], status: HTTPStatus = HTTPStatus.OK) -> Response:
    """`frame` holds the values that every page has."""
    return Response.of(_templates().get_template(page.template).render({**frame, **page.values}), "text/html", status)

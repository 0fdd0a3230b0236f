"""One request, with what a page or an action needs to answer it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from watchbill.core.masking import Masker
from watchbill.core.project import Project
from watchbill.dashboard.http.access import Access
from watchbill.dashboard.http.links import Links
from watchbill.dashboard.http.messages import Fields, Refusal
from watchbill.dashboard.views.readings import Readings

PAGE_SIZE = 25

T = TypeVar("T")


class Page(NamedTuple):
    template: str
    values: dict[str, Any]


class Pager(NamedTuple):
    """The links under a list, and the words between them."""

    previous: str | None = None
    next: str | None = None
    words: str = ""


@dataclass(frozen=True)
class PageContext:
    project: Project
    readings: Readings
    masker: Masker
    access: Access
    link: Links
    path: str
    fields: Fields  # the query of a GET, the form of a POST

    def here(self, **changes: object) -> str:
        """This page, with some of its query changed and without the notice of the last action."""
        return self.link(self.path, **{**self.fields, "done": None, "n": None, **changes})

    def connection(self) -> str:
        name = self.fields["connection"]
        if name not in self.project.connections:
            raise Refusal(HTTPStatus.NOT_FOUND, "The config has no such connection.")
        return name

    def paged(self, items: Sequence[T]) -> tuple[Sequence[T], Pager]:
        start = min(self.fields.count("offset"), max(0, len(items) - 1) // PAGE_SIZE * PAGE_SIZE)
        end = min(start + PAGE_SIZE, len(items))
        return items[start:end], Pager(
            self.here(offset=max(0, start - PAGE_SIZE)) if start else None,
            self.here(offset=end) if end < len(items) else None,
            f"{start + 1:,} to {end:,} of {len(items):,}",
        )

    def window(self, items: Sequence[T]) -> tuple[Sequence[T], Pager]:
        """For a list of unknown length: `items` begin at the query's offset, and one too many means more."""
        start = self.fields.count("offset")
        return items[:PAGE_SIZE], Pager(
            self.here(offset=max(0, start - PAGE_SIZE)) if start else None,
            self.here(offset=start + PAGE_SIZE) if len(items) > PAGE_SIZE else None,
        )

    def arguments(self, job: str, payload: dict[str, Any]) -> str | None:
        """A job's arguments with their secrets masked, or None if the config hides them all."""
        if self.project.config.dashboard.hide_arguments:
            return None
        # RQ's description repeats the arguments as prose, where secrets are harder to find.
        shown = {
            name: value
            for name, value in payload.items()
            if value and name != "truncated" and not (name == "description" and "args" in payload)
        }
        masked = self.masker.payload(job, shown)
        if list(masked) == ["description"]:
            return str(masked["description"])
        return json.dumps(masked, indent=2, ensure_ascii=False, default=str) if masked else ""

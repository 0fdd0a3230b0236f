"""Periodic jobs, the late ones first."""

from watchbill.adapters.schedules.report import report
from watchbill.dashboard.views.page_context import Page, PageContext

_ORDER = ("missed", "failing", "unknown", "running", "ok")


def schedules(context: PageContext) -> Page:
    found = report(context.project, context.readings.current())
    entries, pager = context.paged(sorted(found.entries, key=lambda row: _ORDER.index(row.state)))
    return Page("schedules.html", {"entries": entries, "problems": found.problems, "pager": pager})

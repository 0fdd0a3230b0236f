"""Who did what."""

from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.dashboard.views.page_context import PAGE_SIZE, Page, PageContext


def activity(context: PageContext) -> Page:
    log = ActivityLog(context.project.store)
    entries, pager = context.window(log.entries(PAGE_SIZE + 1, context.fields.count("offset")))
    return Page("activity.html", {"entries": entries, "pager": pager})

"""Who did what."""

from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.dashboard.views.visit import PAGE_SIZE, Page, Visit


def activity(visit: Visit) -> Page:
    entries, pager = visit.window(ActivityLog(visit.project.store).entries(PAGE_SIZE + 1, visit.fields.count("offset")))
    return Page("activity.html", {"entries": entries, "pager": pager})

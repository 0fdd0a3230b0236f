"""Who did what."""

from watchbill.core.audit import Audit
from watchbill.dashboard.visit import PAGE_SIZE, Page, Visit


def activity(visit: Visit) -> Page:
    entries, pager = visit.window(Audit(visit.project.store).entries(PAGE_SIZE + 1, visit.fields.count("offset")))
    return Page("activity.html", {"entries": entries, "pager": pager})

"""What `watchbill doctor` finds."""

from watchbill.adapters.doctor import examine
from watchbill.dashboard.visit import Page, Visit


def doctor(visit: Visit) -> Page:
    findings, pager = visit.paged(examine(visit.project))
    return Page("doctor.html", {"findings": findings, "pager": pager})

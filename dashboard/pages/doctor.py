"""What `watchbill doctor` finds."""

from watchbill.dashboard.views.visit import Page, Visit


def doctor(visit: Visit) -> Page:
    findings, pager = visit.paged(visit.readings.findings())
    return Page("doctor.html", {"findings": findings, "pager": pager})

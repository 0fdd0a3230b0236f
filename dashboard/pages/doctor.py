"""What `watchbill doctor` finds."""

from watchbill.dashboard.visit import Page, Visit


def doctor(visit: Visit) -> Page:
    findings, pager = visit.paged(visit.readings.findings())
    return Page("doctor.html", {"findings": findings, "pager": pager})

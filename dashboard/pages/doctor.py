"""What `watchbill doctor` finds."""

from watchbill.dashboard.views.page_context import Page, PageContext


def doctor(context: PageContext) -> Page:
    findings, pager = context.paged(context.readings.findings())
    return Page("doctor.html", {"findings": findings, "pager": pager})

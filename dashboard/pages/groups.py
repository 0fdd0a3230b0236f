"""The progress of Celery groups and chords, and of RQ groups."""

from watchbill.adapters import registry
from watchbill.core.metrics import GroupProgress, Metrics
from watchbill.dashboard.views.page_context import PAGE_SIZE, Page, PageContext


def groups(context: PageContext) -> Page:
    project = context.project
    found, pager = context.window(Metrics(project).groups(PAGE_SIZE + 1, context.fields.count("offset")))

    def size(group: GroupProgress) -> int | None:
        if group.connection not in project.connections:
            return None
        listing = registry.module(project.connections[group.connection].adapter, "listing")
        known = listing.group_size(project.ledger(group.connection), group.id)
        # RQ drops a job from its group when the result expires.
        return known and max(known, group.done + group.failed)

    return Page("groups.html", {"groups": [(group, size(group)) for group in found], "pager": pager})

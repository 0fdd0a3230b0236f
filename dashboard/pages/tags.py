"""Monitored tags, and the jobs of one of them."""

from watchbill.core.metrics import Metrics
from watchbill.dashboard.views.page_context import PAGE_SIZE, Page, PageContext


def tags(context: PageContext) -> Page:
    metrics = Metrics(context.project)
    monitored = metrics.monitored_tags()
    tag = context.fields.get("tag") or next(iter(monitored), None)
    runs, pager = context.window(metrics.tagged(tag, PAGE_SIZE + 1, context.fields.count("offset")) if tag else [])
    return Page("tags.html", {"monitored": monitored, "tag": tag, "runs": runs, "pager": pager})

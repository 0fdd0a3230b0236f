"""Monitored tags, and the jobs of one of them."""

from watchbill.core.metrics import Metrics
from watchbill.dashboard.views.visit import PAGE_SIZE, Page, Visit


def tags(visit: Visit) -> Page:
    metrics = Metrics(visit.project)
    monitored = metrics.monitored_tags()
    tag = visit.fields.get("tag") or next(iter(monitored), None)
    runs, pager = visit.window(metrics.tagged(tag, PAGE_SIZE + 1, visit.fields.count("offset")) if tag else [])
    return Page("tags.html", {"monitored": monitored, "tag": tag, "runs": runs, "pager": pager})

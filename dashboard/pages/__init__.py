"""The pages. Each is a function from a request's context to a template and its values."""

from collections.abc import Callable

from watchbill.dashboard.pages import (
    activity,
    doctor,
    downstreams,
    failed,
    groups,
    jobs,
    overview,
    queue,
    schedules,
    search,
    tags,
)
from watchbill.dashboard.views.page_context import Page, PageContext

View = Callable[[PageContext], Page]

_ROUTES: dict[str, View] = {
    "/": overview.overview,
    "/incidents": overview.incidents,
    "/supervisors": overview.supervisors,
    "/queue": queue.queue,
    "/class": queue.job_class,
    "/jobs": jobs.jobs,
    "/job": search.job,
    "/search": search.search,
    "/failed": failed.failed,
    "/failed/job": failed.failed_job,
    "/in-doubt": failed.in_doubt,
    "/tags": tags.tags,
    "/groups": groups.groups,
    "/schedules": schedules.schedules,
    "/downstreams": downstreams.downstreams,
    "/doctor": doctor.doctor,
    "/activity": activity.activity,
}


def find(path: str) -> View | None:
    return queue.queue if path.startswith("/queues/") else _ROUTES.get(path)

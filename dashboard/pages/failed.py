"""Failed jobs: the list with its groups, one job, and the jobs in doubt."""

import sys
from collections import Counter
from http import HTTPStatus
from typing import NamedTuple, get_args

from watchbill.adapters.search.kept import Kept
from watchbill.adapters.search.query import Query
from watchbill.adapters.search.shown import Showing
from watchbill.core.job import FailReason
from watchbill.core.ledger import FailedJob, FailedJobs, Filter
from watchbill.core.operations import failures
from watchbill.dashboard.http.messages import Refusal
from watchbill.dashboard.pages.search import search
from watchbill.dashboard.views.page_context import PAGE_SIZE, Page, PageContext, Pager

GROUPS = 12
# Only whole ledgers keep counts by exception. Under a filter, this many of the newest failures are counted.
SAMPLE = 500
SCAN = 5000  # failures that one page looks through
FILTER_FIELDS = ("connection", "queue", "job", "reason", "exception", "tag", "q")


class Kind(NamedTuple):
    """One exception among the failures."""

    label: str  # with its module only if another has the same name
    exception: str
    jobs: int


def chosen(context: PageContext) -> tuple[str | None, Filter]:
    """The connection and the filter that a query or a form names."""
    fields = context.fields
    connection = context.connection() if "connection" in fields else None
    return connection, Filter(text=fields.get("q"), **{name: fields.get(name) for name in FILTER_FIELDS[1:-1]})


def matching(context: PageContext, connection: str | None, where: Filter) -> list[FailedJob]:
    """What the list shows, on all of its pages."""
    if not where.text:
        return list(failures.matching(context.project, where, connection))
    lists = map(context.project.failed, failures.ledgers(context.project, connection))
    return [job for each in lists for job in _part(context, each, where, None, sys.maxsize, sys.maxsize)[0]]


def failed(context: PageContext) -> Page:
    connection, where = chosen(context)
    lists = [context.project.failed(name) for name in failures.ledgers(context.project, connection)]
    # An id is found at once, however old the failure is.
    exact = [job for each in lists if where.text and (job := each.get(where.text)) and where.accepts(job)]
    jobs, pager = (exact, Pager()) if exact else _page(context, lists, where)
    if where == Filter(text=where.text) and where.text and not (jobs or pager.next or pager.previous):
        return search(context)  # it may be a job in another state
    total: int | None = None
    if where.text is None and len(where.indexes()) == 1:
        total = sum(each.count(where) for each in lists)
    elif not pager.previous and not pager.next:
        total = len(jobs)
    groups, sampled = _groups(context, lists, where._replace(exception=None))
    values = {
        "jobs": _masked(context, jobs),
        "succeeded": failures.succeeded_since(context.project, jobs),
        "losses": failures.all_losses(context.project, connection),
        "pager": pager,
        "by_id": bool(exact),
        "total": total,
        "groups": groups,
        "sampled": sampled,
        "reasons": get_args(FailReason),
        "filters": {name: context.fields[name] for name in FILTER_FIELDS if name in context.fields},
    }
    return Page("failed.html", values)


def in_doubt(context: PageContext) -> Page:
    lists = [context.project.failed(name) for name in failures.ledgers(context.project)]
    jobs, pager = _page(context, lists, Filter(reason="in_doubt"))
    rows = [(shown, failures.is_duplicate(job)) for shown, job in zip(_masked(context, jobs), jobs, strict=True)]
    return Page("in_doubt.html", {"rows": rows, "pager": pager})


def failed_job(context: PageContext) -> Page:
    listed, id = context.project.failed(context.connection()), context.fields["id"]
    job, details = listed.get(id), listed.details(id)
    if not job or not details:
        raise Refusal(
            HTTPStatus.NOT_FOUND, "The job is no longer in the failed list. It was retried, forgotten, or has expired."
        )
    values = {"job": _masked(context, [job])[0], "succeeded": failures.succeeded_since(context.project, [job])}
    return Page("failed_job.html", {**values, "traceback": details[0], "payload": details[1]})


def _masked(context: PageContext, jobs: list[FailedJob]) -> list[FailedJob]:
    return [failures.masked(context.project, context.masker, job) for job in jobs]


def _part(
    context: PageContext, listed: FailedJobs, where: Filter, before: float | None, limit: int, scan: int
) -> tuple[list[FailedJob], float | None]:
    """As `FailedJobs.page`, with the text read as the one search reads it."""
    if not where.text:
        return listed.page(where, before, limit, scan)
    query, showing = Query(where.text), Showing(context.project.config, context.masker)
    kept, words = Kept(context.project, listed.connection, showing), showing.in_message(query.words)
    where, found = where._replace(text=None), list[FailedJob]()
    for batch in kept.contents.failed():
        older = [job for job in batch if not before or (job.since or 0) < before]
        for shown in filter(query.matches, kept.show(kept.having(words, older), words)):
            if (job := listed.get(shown.id)) and where.accepts(job):
                if len(found) == limit:
                    return found, found[-1].failed_at
                found.append(job)
        if (scan := scan - len(older)) <= 0:
            return found, older[-1].since
    return found, None


def _page(context: PageContext, lists: list[FailedJobs], where: Filter) -> tuple[list[FailedJob], Pager]:
    before = context.fields.number("before")
    parts = [_part(context, each, where, before, PAGE_SIZE, SCAN) for each in lists]
    # Beyond the point where any one list stopped, the merged order is not known yet.
    horizon = max((stopped for _, stopped in parts if stopped is not None), default=None)
    jobs = [job for found, _ in parts for job in found if job.failed_at >= (horizon or 0)]
    jobs.sort(key=lambda job: -job.failed_at)
    if len(jobs) > PAGE_SIZE:
        horizon = jobs[PAGE_SIZE - 1].failed_at
    first = context.here(before=None) if before else None
    return jobs[:PAGE_SIZE], Pager(first, context.here(before=f"{horizon:.6f}") if horizon else None)


def _groups(context: PageContext, lists: list[FailedJobs], where: Filter) -> tuple[list[Kind], bool]:
    """The commonest exceptions, and whether their counts are of a sample."""
    counts, sampled = Counter[str](), False
    for each in lists:
        if where == Filter():
            counts.update(dict(each.exceptions()))
        else:
            jobs, more = _part(context, each, where, None, SAMPLE, SAMPLE)
            counts.update(job.exception_class for job in jobs)
            sampled |= more is not None
    names = Counter(name.rpartition(".")[2] for name in counts)
    kinds = []
    for name, count in counts.most_common(GROUPS):
        bare = name.rpartition(".")[2]
        # Failures that were stored without a module can be had only with all others of their name.
        count = sum(n for other, n in counts.items() if other.rpartition(".")[2] == bare) if name == bare else count
        kinds.append(Kind(bare if names[bare] == 1 else name, name, count))
    return kinds, sampled

"""The progress of Celery groups and chords, and of RQ groups."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from http import HTTPStatus
from typing import NamedTuple

from watchbill.adapters import registry
from watchbill.core.groups.progress import GroupProgress, Groups
from watchbill.core.operations.group_sizes import Unfinished
from watchbill.core.project import Project
from watchbill.dashboard.http.messages import Refusal
from watchbill.dashboard.pages.overview import reading
from watchbill.dashboard.views.page_context import PAGE_SIZE, Page, PageContext, Pager


class Row(NamedTuple):
    group: GroupProgress
    whole: bool  # whether its least size is its size


def groups(context: PageContext) -> Page:
    counted = Groups(context.project.store)
    if "id" not in context.fields:
        found, pager = context.window(counted.latest(PAGE_SIZE + 1, context.fields.count("offset")))
    elif group := counted.get(context.fields["id"]):
        found, pager = [group], Pager()
    else:
        raise Refusal(HTTPStatus.NOT_FOUND, "No job of this group has ended yet, or the group is no longer kept.")
    unfinished = cache(partial(_unfinished, context))
    rows = [_sized(context.project, group, unfinished) for group in found]
    return Page("groups.html", {"rows": rows, "pager": pager})


def _unfinished(context: PageContext, connection: str) -> Unfinished:
    project = context.project
    listing = registry.module(project.connections[connection].adapter, "listing")
    outside_queues = (batches for _, batches in listing.places(project.ledger(connection), []))
    return Unfinished(project, connection, reading(context), outside_queues)


def _sized(project: Project, group: GroupProgress, unfinished: Callable[[str], Unfinished]) -> Row:
    if group.connection not in project.connections:
        return Row(group, False)
    if group.callback and group.callback.id and group.ended == group.least_size:
        return Row(group, True)
    listing = registry.module(project.connections[group.connection].adapter, "listing")
    record = listing.group_record(project.ledger(group.connection), group.id)
    if record.members is not None:
        return Row(Groups(project.store).with_members(group, record.members), True)
    size, whole = (record.size, record.whole) if record.size else unfinished(group.connection).size(group)
    return Row(replace(group, least_size=max(group.least_size, size)), whole)

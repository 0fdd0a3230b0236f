"""The places in which one connection keeps jobs, and reading what they hold."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from watchbill.adapters import registry
from watchbill.adapters.search.shown import Showing, ShownJob
from watchbill.core.job import JobInfo
from watchbill.core.ledger.contents import Batches, Contents, KeptJob
from watchbill.core.policies.guards import Guards
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus
from watchbill.core.waits.reader import open_reader

HEADERS_ONLY = "headers_only"  # the reason of a waiting job whose body is too long to read


class Kept:
    def __init__(self, project: Project, connection: str, showing: Showing) -> None:
        self.connection, self._showing = connection, showing
        self._project, self._ledger = project, project.ledger(connection)
        self.contents = Contents(self._ledger)
        self._listing = registry.module(project.connections[connection].adapter, "listing")

    def places(self, queues: Sequence[str]) -> list[tuple[str, Batches]]:
        """Those that have jobs, each with its name in words."""
        summaries = self._ledger.summaries(queues)
        return [
            *((f"the running jobs of {q}", self.contents.running(q)) for q in queues if summaries[q].running),
            *((f"the held jobs of {q}", self.contents.held(q)) for q in queues if summaries[q].held_by),
            *self._listing.places(self._ledger, queues),
        ]

    def may_run_unseen(self, rows: Sequence[QueueStatus]) -> bool:
        """Whether there are workers that do not say which jobs they have started."""
        if self._listing.running_jobs(self._project, self.connection, [], 0) is not None:
            return False
        reader = open_reader(self._project.connections[self.connection], self._ledger.redis, self._ledger.namespace)
        return any(row.other_workers for row in rows) or reader.has_unseen_workers()

    def with_id(self, id: str) -> list[ShownJob]:
        """What can be had at once, however many jobs there are."""
        return self.show([*self.contents.with_id(id), *self._listing.with_id(self._ledger, id)])

    def having(
        self, words: Sequence[str], jobs: list[KeptJob], need: Callable[[Iterable[bool]], bool] = all
    ) -> list[KeptJob]:
        """Those that may have `all` or `any` of the words. This is far quicker than decoding and masking them."""
        texts = self._listing.texts(self._ledger, [job.item or b"" for job in jobs])
        known = (" ".join([job.id, job.job, job.error, job.gate, *job.tags]).casefold() for job in jobs)
        return [
            job
            for job, text, more in zip(jobs, texts, known, strict=True)
            if text is None or need(word in text or word in more for word in words)
        ]

    def show(self, jobs: Sequence[KeptJob], words: Sequence[str] = ()) -> list[ShownJob]:
        """Without those whose record has expired, or that lack one of the words even before they are masked."""
        messages, found = self._ledger.messages, []
        for job, data in zip(jobs, self._listing.load(self._ledger, [job.item or b"" for job in jobs]), strict=True):
            if job.item is None or (data is None and job.id):
                found.append(self._shown(job))
            elif data is not None:
                read = messages.describe(job.item, data), messages.payload(job.item, data)
                text = f"{read} {job._replace(item=None)}".casefold() if words else ""
                if all(word in text for word in words):
                    found.append(self._shown(job, *read))
        return found

    def _shown(self, job: KeptJob, info: JobInfo | None = None, payload: dict[str, Any] | None = None) -> ShownJob:
        if info and job.state == "failed" and not job.since:  # the framework's list, which a new run does not clear
            job = next(iter(self._listing.with_id(self._ledger, info.id)), job)
        shown = self._showing.kept(self.connection, job, info, payload)
        if shown.held_for and job.reason == "downstream" and (limit := self._binding_limits.get(job.gate)):
            return shown._replace(held_for=f"{shown.held_for}, {limit}")
        return shown

    @cached_property
    def _binding_limits(self) -> dict[str, str]:
        return {use.gate: use.binds for use in Guards(self._project.store, self._project.config).downstreams()}

"""A job as people see it. A search reads only this, so it cannot find what is masked or hidden."""

import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from watchbill.core.config import Config
from watchbill.core.history import Entry
from watchbill.core.history.started import StartedJob
from watchbill.core.job import UNKNOWN_JOB, JobInfo, State
from watchbill.core.ledger.contents import KeptJob
from watchbill.core.masking import Masker
from watchbill.core.masking.summary import summary, with_values
from watchbill.core.policies.policy import Policies

HOLDS = {
    "countdown": "Not due yet",
    "backoff": "Backing off before a retry",
    "rate_limit": "Waiting for its turn under a rate limit",
    "fast_lane": "Stepped aside for fast jobs",
    "turn": "Waiting for its turn",
    "retry_budget": "The retry budget is spent",
    "downstream": "A downstream is at its limit",
    "overlap": "Another job holds its lock",
    "idempotency": "Another job has its key",
    "dependency": "Waiting for another job to finish",
}


class ShownJob(NamedTuple):
    id: str
    connection: str
    queue: str
    job: str
    state: State
    at: float | None  # since when it has been in that state
    arguments: str = ""
    tags: list[str] = []  # noqa: RUF012 - never changed
    error: str = ""
    group: str = ""
    parent: str = ""
    sent_at: float | None = None
    due: float | None = None
    held_for: str = ""  # in words; or why its state is unknown
    host: str = ""


def held_in_words(reason: str, name: str = "") -> str:
    return HOLDS.get(reason, reason) + (f": {name}" if name else "")


class Showing:
    def __init__(self, config: Config, masker: Masker) -> None:
        self._masker, self.policies = masker, Policies(config)
        self._hidden = config.dashboard.hide_arguments
        self._tag_words = {
            word
            for table in config.jobs.values()
            for tag in table.tags or ()
            for word in re.findall(r"\w+", re.sub(r"\{[^}]*\}", " ", tag).casefold())
        }

    def in_message(self, words: list[str]) -> list[str]:
        """Those of a search's words that cannot come from a tag's template."""
        return [word for word in words if not any(part in word or word in part for part in self._tag_words)]

    def kept(
        self, connection: str, job: KeptJob, info: JobInfo | None = None, payload: Mapping[str, Any] | None = None
    ) -> ShownJob:
        info, payload = info or JobInfo(job.id, job.job), payload or {}
        name = job.job if job.job not in ("", UNKNOWN_JOB) else info.name
        if job.state == "waiting" and info.due and info.due > time.time():
            job = job._replace(state="held", reason="backoff" if info.retries else "countdown", since=info.enqueued_at)
        elif job.reason in ("fast_lane", "turn") or (job.state == "held" and job.due and job.due <= time.time()):
            job = job._replace(state="waiting", since=job.due or job.since)  # as in a queue's depth
        gate = job.gate.partition(":")[2]
        if job.reason in ("idempotency", "overlap"):  # their names are made of arguments
            gate = "" if self._hidden else self._masker.key(name, gate, payload or None)
        in_doubt = job.state == "failed" and job.gate and not self._hidden
        key = f" Its key is {self._masker.key(name, job.gate, payload or None)}" if in_doubt else ""
        return ShownJob(
            *(job.id or info.id, connection, job.queue, name, job.state),
            at=job.since or (info.waits_since if job.state == "waiting" else None),
            arguments=self.arguments(name, payload),
            tags=[self._masker.text(tag) for tag in job.tags or self.tags(name, payload)],
            error=self._masker.text(job.error) + key,
            group=info.group or "",
            parent=info.parent or "",
            sent_at=info.enqueued_at,
            due=job.due or info.due,
            held_for=held_in_words(job.reason, "" if job.reason == "rate_limit" else gate) * (job.state == "held"),
        )

    def arguments(self, job: str, payload: Mapping[str, Any]) -> str:
        return "" if self._hidden else summary(self._masker, job, payload)

    def entry(self, entry: Entry) -> Entry:
        """It was masked as it was stored, but perhaps under an earlier config."""
        mask = self._masker.text
        arguments = "" if self._hidden else mask(entry.arguments)
        return entry._replace(arguments=arguments, tags=[*map(mask, entry.tags)], error=mask(entry.error))

    def ended(self, entry: Entry, state: State) -> ShownJob:
        """Of an entry that `entry` has masked."""
        told = {name: getattr(entry, name) for name in ("arguments", "tags", "error", "group", "parent", "sent_at")}
        return ShownJob(entry.id, entry.connection, entry.queue, entry.job, state, entry.at, **told)

    def started(self, connection: str, job: StartedJob) -> ShownJob:
        arguments = "" if self._hidden else self._masker.text(job.arguments)
        place, tags = (job.id, connection, job.queue, job.job), [*map(self._masker.text, job.tags)]
        return ShownJob(*place, "running", job.started_at, arguments, tags, parent=job.parent, host=job.host)

    def tags(self, job: str, payload: Mapping[str, Any]) -> tuple[str, ...]:
        """Of a job that no worker of ours has loaded. Without the application, only the config's are known."""
        if not (policy := self.policies.resolve(job, None)).tags:
            return ()

        def stand_in(**kwargs: Any) -> None: ...

        vars(stand_in)["__signature__"] = self._masker.signature(job)
        call = with_values(payload)
        args, kwargs = call.get("args"), call.get("kwargs")
        return policy.tags_for(
            stand_in, args if isinstance(args, list | tuple) else (), kwargs if isinstance(kwargs, dict) else {}
        )

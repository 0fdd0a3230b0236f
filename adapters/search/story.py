"""What happened to one job, in order."""

from collections.abc import Iterator
from typing import NamedTuple

from watchbill.adapters.search.shown import ShownJob, held_in_words
from watchbill.core.figures import seconds
from watchbill.core.history import Entry
from watchbill.core.policies.verdicts import DUPLICATE_IN_DOUBT

_NOTICEABLE = 0.5  # seconds; a job that is due sooner than this after it was sent was not held
_DECISIONS = {"done": "Marked as done", "retried": "Queued again", "failed": "Removed from the failed list"}
_ENDS = {"done": "Succeeded", "retried": "Ended", "failed": "Failed", "dropped": "Revoked or expired"}
_REASONS = {
    "duplicate": "Skipped: another job had done its work",
    "unseen": "Its worker sent no word of how it ended",
    "timeout": "Timed out",
    "crashed": "Crashed",
    "in_doubt": "Cut off, and in doubt",
    "budget_spent": "Refused by the retry budget",
}


class Step(NamedTuple):
    at: float | None
    what: str
    detail: str = ""
    tone: str = ""  # good, warn or bad


class Story(NamedTuple):
    job: ShownJob
    attempts: list[Entry]  # those that have ended, oldest first
    steps: list[Step]


def tell(job: ShownJob, entries: list[Entry]) -> Story:
    entries = sorted(entries, key=lambda entry: entry.at)
    attempts = [entry for entry in entries if entry.attempt]
    sent_at = attempts[0].sent_at if attempts else job.sent_at
    steps, before = [Step(sent_at, "Sent")] if sent_at else [], None
    for entry in entries:
        steps += _of_attempt(entry, before) if entry.attempt else [_of_decision(entry)]
        before = entry
    if job.state in ("waiting", "held", "running") or not before or before.state != job.state:
        steps.append(_present(job))
    return Story(job, attempts, steps)


def _of_attempt(entry: Entry, before: Entry | None) -> Iterator[Step]:
    since = before.at if before else entry.sent_at
    reason, _, name = entry.held_for.partition(":")
    timed = reason in ("countdown", "backoff")
    follows = not before or (before.attempt and before.outcome == "retried")
    if timed or (follows and since and entry.due_at and entry.due_at > since + _NOTICEABLE):
        span = f", for {seconds(entry.due_at - since)}" if since and entry.due_at and entry.due_at > since else ""
        yield Step(since, "Held", held_in_words("backoff" if before else "countdown") + span)
    if reason and not timed:
        yield Step(entry.due_at or since, "Held", held_in_words(reason, name))
    if DUPLICATE_IN_DOUBT[:40] in entry.error:
        yield Step(entry.at, "Not run", entry.error, "bad")
        return
    if entry.started_at and (entry.outcome != "dropped" or entry.runtime_s is not None or entry.reason == "unseen"):
        waited = f"after waiting {seconds(entry.wait_s)}" if entry.wait_s else ""
        where = f"on {entry.host}" if entry.host else ""
        yield Step(entry.started_at, f"Attempt {entry.attempt} started", ", ".join(filter(None, [where, waited])))
    ended = "Failed" if entry.outcome == "retried" and entry.error else _ENDS[entry.outcome]
    ran = "" if entry.runtime_s is None else f" after {seconds(entry.runtime_s)}"
    what = _REASONS.get(entry.reason, ended) + ran + ", to be tried again" * (entry.outcome == "retried")
    yield Step(entry.at, what, entry.error, {"done": "good", "failed": "bad"}.get(entry.outcome, "warn"))


def _of_decision(entry: Entry) -> Step:
    return Step(entry.at, f"{_DECISIONS[entry.outcome]} by a person", tone="good" if entry.outcome == "done" else "")


def _present(job: ShownJob) -> Step:
    detail = job.held_for or (f"on {job.host}" if job.host else "") or job.error * (job.state == "failed")
    return Step(job.at, job.state.capitalize(), detail, {"done": "good", "failed": "bad"}.get(job.state, ""))

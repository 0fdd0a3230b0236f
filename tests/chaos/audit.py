"""Judging a run from what was sent, what the jobs wrote, what was done to the workers, and the failed list."""

from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple


class Sent(NamedTuple):
    repeatable: bool
    due: float | None = None
    after: str | None = None  # the job that it follows
    at: float = 0  # when it was sent. All times are by the monotonic clock


class Blow(NamedTuple):
    """A worker was killed or frozen."""

    worker: int
    at: float
    frozen: bool = False


def unaccounted(sent, done, failed):
    """Jobs that are neither done, listed as failed, nor waiting for one that is listed."""
    return [tag for tag, job in sent.items() if tag not in done and tag not in failed and job.after not in failed]


def cut_off(starts, blows):
    """The runs that a blow may have hit before their end was recorded: the worker's latest, and no other."""
    by_worker, hit = defaultdict(list), set()
    for index, start in enumerate(starts):
        by_worker[start["worker"]].append(index)
    for blow in blows:
        runs = by_worker[blow.worker]
        position = bisect_right(runs, blow.at, key=lambda index: starts[index]["at"])
        # A worker that froze just after taking a job writes its start when it wakes.
        hit.update(runs[max(0, position - 1) : position + blow.frozen])
    return hit


def audit(sent, starts, done, failed, blows, ahead=()):
    """What went wrong, in words. `failed` gives the reason of each listed job.

    `ahead` has the spans in which Redis's clock was ahead, so that whatever was scheduled seemed due.
    """
    problems = [f"{tag} was lost" for tag in unaccounted(sent, done, failed)]
    hit, attempts = cut_off(starts, blows), defaultdict(list)
    woke = cut_off(starts, [blow for blow in blows if blow.frozen])  # these can be written after their successors
    for index, start in enumerate(starts):
        attempts[start["tag"], start["attempt"]].append(index)
        job = sent[start["tag"]]
        early = start["at"] < (job.due or 0) - 1  # RQ rounds due times down to the second
        if early and not any(job.at <= end and began <= start["at"] for began, end in ahead):
            problems.append(f"{start['tag']} started before its time")
    for (tag, _), runs in attempts.items():
        if len(runs) > 1 and not sent[tag].repeatable:
            problems.append(f"{tag} is not repeatable, and started {len(runs)} times")
        elif sum(run not in hit for run in runs) > 1 or (runs[1:] and runs[0] not in hit and not woke & set(runs)):
            problems.append(f"{tag} ran again though its first run was not cut off")
    problems += [f"{tag} is listed as {reason}" for tag, reason in failed.items() if reason != "crashed"]
    # A blow can also fall between a job's start in Redis and its first line in the journal.
    unexplained = set(failed) - {starts[index]["tag"] for index in hit}
    if len(unexplained) > len(blows):
        problems.append(f"{len(unexplained)} jobs are listed as crashed after only {len(blows)} blows")
    return problems

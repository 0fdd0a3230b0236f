"""Noticing that one customer's jobs fill a queue, which `fair_by` would end."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from watchbill.core.diagnosis.actions import Action, Do
from watchbill.core.diagnosis.case import Case, Diagnosis

FEWEST = 20  # sampled jobs
FILLS = 0.8
_HELPS = ("under_provisioned", "slower_jobs", "head_of_line", "downstream_saturated", "unknown")
_ARGUMENT = re.compile(r'(?:^|, )([^\W\d]\w*)=("(?:[^"\\]|\\.)*"|-?\d+)(?=, |$)')
_OWNER = re.compile(
    r"(\w+_)?(account|client|company|customer|merchant|org|organi[sz]ation|owner|project|shop|site|store|team|tenant"
    r"|user|workspace)(_?(id|pk|uuid|slug|name))?",
    re.IGNORECASE,
)


def with_fair_by(found: Diagnosis, case: Case) -> Diagnosis:
    """It names the argument and never its value, since arguments stay out of alerts."""
    queue = case.queue
    if found.cause not in _HELPS or queue.backlog_of or "turn" in queue.held_by or len(case.calls) < FEWEST:
        return found
    if filling := _filling(case.calls):
        job, argument, share = filling
        found.evidence += f" Of {len(case.calls)} sampled jobs, {share:.0%} have the same {argument}."
        found.actions.append(Action(do=Do.TAKE_TURNS, name=job, argument=argument))
    return found


def _filling(calls: Sequence[tuple[str, str]]) -> tuple[str, str, float] | None:
    """An argument that always has one value may only be an option, unless it is named for an owner."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    jobs: dict[str, Counter[str]] = defaultdict(Counter)
    for job, arguments in calls:
        for name, value in _ARGUMENT.findall(arguments):
            values[name][value] += 1
            jobs[name][job] += 1
    for name in sorted(values, key=lambda name: not _OWNER.fullmatch(name)):
        share = max(values[name].values()) / len(calls)
        if share >= FILLS and (_OWNER.fullmatch(name) or len(values[name]) > 2):
            return jobs[name].most_common(1)[0][0], name, share
    return None

"""What the end of an attempt means for its group. The recorder sends this with its batch, for lua/count.lua."""

import hashlib
from collections.abc import Iterable
from typing import Any

from watchbill.core.job import GroupRole, JobRun, clean_name
from watchbill.core.redis.scripts import lua

COUNT_GROUPS = lua(__package__, "count")


def member_field(id: str) -> str:
    """Short, and of one length whatever the id."""
    return "m" + hashlib.blake2s(clean_name(id).encode(), digest_size=6).hexdigest()


def changes(runs: Iterable[JobRun]) -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {}
    for run in runs:
        if not run.group:
            continue
        role, outcome = run.group_role or GroupRole(), "done" if run.duplicate else run.outcome
        group = groups.setdefault(clean_name(run.group), {"fields": {}, "members": [], "least": 0})
        group["fields"]["connection"] = run.connection
        if role.is_callback:
            group["fields"] |= {"callback": clean_name(run.job), "callback_id": run.id, "callback_outcome": outcome}
            continue
        group["fields"]["job"] = clean_name(run.job)
        if role.callback:
            group["callback"] = role.callback
        if role.position is not None:
            group["least"] = max(group["least"], role.position + 1)
        goes_on = outcome == "retried" or (outcome == "done" and role.leads_to is not None)
        group["members"].append([member_field(role.leads_to or run.id), "open" if goes_on else outcome])
    return groups

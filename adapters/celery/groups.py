"""Reading a task's parent, and its part in a group or chord, from its message."""

from collections.abc import Mapping
from typing import Any

from watchbill.core.job import GroupRole, JobInfo, clean_name

_MOST_MEMBERS = 10**9


def with_group(info: JobInfo, fields: Mapping[str, Any], body: Any = None) -> JobInfo:
    """`fields` are the headers, or the body of protocol 1. Only a decoded `body` tells of a chord or a chain."""
    if (parent := fields.get("parent_id")) and parent != info.id:
        info = info._replace(parent=clean_name(parent))
    try:
        embedded = (body[2] if isinstance(body, list | tuple) else fields) or {}
        group, index, chord, leads_to = fields.get("group"), fields.get("group_index"), embedded.get("chord"), None
        if not group and embedded.get("chain"):
            # Of a chain in a group only the last step is a member, and it is never sent if an earlier one fails.
            last = embedded["chain"][0]["options"]
            group, index, chord = last["group_id"], last["group_index"], last.get("chord")
            leads_to = clean_name(last["task_id"])
        if group:
            role = GroupRole(
                position=index if isinstance(index, int) and 0 <= index < _MOST_MEMBERS else None,
                # A chord's body has its header's group id, but no place in it.
                is_callback=index is None and not chord,
                callback=clean_name(chord["task"]) if chord else None,
                leads_to=leads_to,
            )
            return info._replace(group=clean_name(group), group_role=role)
    except (AttributeError, TypeError, LookupError):  # another producer's idea of these fields
        pass
    return info

"""How many jobs a group has, where its framework has left that on the broker's Redis."""

import json

from watchbill.core.project import Project

_MAX_SAVED_BYTES = 1 << 20


def group_size(project: Project, connection: str, group: str) -> int | None:
    broker, redis = project.connections[connection].transport, project.redis(connection)
    if project.connections[connection].adapter == "rq":
        return int(redis.scard(f"{broker.key_prefix}:group:{group}")) or None
    # Celery's result backend has a prefix of its own; projects that set one mostly use the broker's.
    for prefix in dict.fromkeys(["", broker.key_prefix]):
        key = f"{prefix}celery-taskset-meta-{group}"
        chord_size, saved = (
            redis.pipeline(transaction=False).get(f"{key}.s").getrange(key, 0, _MAX_SAVED_BYTES).execute()
        )
        try:
            return int(chord_size) if chord_size else len(json.loads(saved)["result"][1])
        except (ValueError, LookupError, TypeError, RecursionError):
            continue  # never saved, too large, or not JSON
    return None

"""The names of RQ's keys, which an application's own classes may change."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from watchbill.core.errors import ConfigError

# A template has this where the job's id, or the queue's or worker's name, goes.
NAME = "\0"
# After RQ's prefix.
_DEFAULTS = {
    "job": f"job:{NAME}",
    "dependents": f"job:{NAME}:dependents",
    "results": f"results:{NAME}",
    "execution": f"execution:{NAME}",
    "executions": f"executions:{NAME}",
    "queue": f"queue:{NAME}",
    "queues": "queues",
    "started": f"wip:{NAME}",
    "finished": f"finished:{NAME}",
    "failed": f"failed:{NAME}",
    "scheduled": f"scheduled:{NAME}",
    "deferred": f"deferred:{NAME}",
    "canceled": f"canceled:{NAME}",
    "ready": f"ready:{NAME}",
    "scheduler_lock": f"scheduler-lock:{NAME}",
    "worker": f"worker:{NAME}",
    "worker_executions": f"worker:{NAME}:executions",
    "workers": "workers",
    "workers_of": f"workers:{NAME}",
    "commands": f"pubsub:{NAME}",
    "suspended": "suspended",
}


@dataclass(frozen=True)
class Keys:
    prefix: str = "rq"
    changed: Mapping[str, str] = field(default_factory=dict, hash=False)  # templates that differ from RQ's own

    def __call__(self, kind: str, name: str = "") -> str:
        return self._template(kind).replace(NAME, name)

    def around(self, kind: str) -> tuple[str, str]:
        """What comes before and after the name."""
        before, _, after = self._template(kind).partition(NAME)
        return before, after

    def name_in(self, kind: str, key: str) -> str | None:
        before, after = self.around(kind)
        fits = key.startswith(before) and key.endswith(after) and len(key) >= len(before + after)
        return key[len(before) : len(key) - len(after)] if fits else None

    def of_job(self, id: bytes) -> bytes:
        before, after = self.around("job")
        return before.encode() + id + after.encode()

    @cached_property
    def lua(self) -> str:
        """Defines `K`, for the start of a script: `K.job(id)`, and `K.queues` for a key that takes no name."""
        entries = []
        for kind in _DEFAULTS:
            before, after = map(_lua_string, self.around(kind))
            joined = f"{before} .. name" + (f" .. {after}" if self.around(kind)[1] else "")
            entries.append(
                f"{kind} = " + (f"function(name) return {joined} end" if NAME in _DEFAULTS[kind] else before)
            )
        return f"local K = {{{', '.join(entries)}}}\n"

    def _template(self, kind: str) -> str:
        return self.changed.get(kind) or f"{self.prefix}:{_DEFAULTS[kind]}"


def _lua_string(text: str) -> str:
    return "'" + "".join(chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\{b:03}" for b in text.encode()) + "'"


def changed_keys(queue: Any, worker_class: Any) -> dict[str, str]:
    """Ask the application's classes for their keys. Raises ConfigError for a key that no template describes."""
    own = Keys(getattr(sys.modules["rq.defaults"], "RQ_KEY_PREFIX", "rq"))
    first, second = "Sample-1", "other_sample_22"
    others, changed = _keys_for(second, queue, worker_class), {}
    for kind, key in _keys_for(first, queue, worker_class).items():
        template = key.replace(first, NAME, 1)
        if template.replace(NAME, second) != others[kind] or (NAME in template) != (NAME in _DEFAULTS[kind]):
            raise ConfigError(
                f'RQ\'s classes make the {kind} key "{key}" from the name "{first}". Watchbill needs that key to be '
                "the name between a fixed prefix and suffix."
            )
        if key != own(kind, first):
            changed[kind] = template
    return changed


def _keys_for(name: str, like: Any, worker_class: Any) -> dict[str, str]:
    from rq import command, executions, results, scheduler, suspension, worker_registration

    queue = type(like)(name, connection=like.connection, job_class=like.job_class, serializer=like.serializer)
    worker = object.__new__(worker_class)  # building one would reach Redis
    worker.name = name
    job = queue.job_class(name, connection=queue.connection, serializer=queue.serializer)
    kinds = ("started", "finished", "failed", "scheduled", "deferred", "canceled", "ready")
    registries = {kind: getattr(queue, f"{kind}_job_registry", None) for kind in kinds}
    found = {
        "job": job.key,
        "dependents": job.dependents_key,
        "results": results.Result.get_key(name),
        "executions": executions.ExecutionRegistry(name, queue.connection).key,
        "queue": queue.key,
        "queues": queue.redis_queues_keys,
        **{kind: registry.key for kind, registry in registries.items() if registry is not None},
        "scheduler_lock": scheduler.RQScheduler.get_locking_key(name),
        "worker": worker.key,
        "workers": worker.redis_workers_keys,
        "workers_of": worker_registration.WORKERS_BY_QUEUE_KEY % name,
        "commands": command.PUBSUB_CHANNEL_TEMPLATE % name,
        "suspended": suspension.WORKERS_SUSPENDED,
    }
    return {kind: key.decode() if isinstance(key, bytes) else key for kind, key in found.items()}

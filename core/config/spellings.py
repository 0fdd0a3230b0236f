"""What to write instead of a key that does not exist: a typo, a key in the wrong table, or Horizon's name."""

import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from watchbill.core.config.problems import Place, nearest
from watchbill.core.config.schema import Config

SET_BY_LOADER = ("path", "environment")

# Other tools' names, in snake case, to ours. The first of ours that the table has is offered.
_RENAMED = {
    "queue": ("queues",),
    "auto_scaling_strategy": ("strategy",),
    "processes": ("max_processes",),
    "concurrency": ("max_processes",),
    "memory": ("max_memory_mb",),
    "max_time": ("max_age",),
    "max_tries": ("tries",),
    "max_retries": ("tries",),
    "retries": ("tries",),
    "max_exceptions": ("tries",),
    "max_tasks_per_child": ("max_jobs",),
    "time_limit": ("timeout",),
    "delay": ("backoff",),
    "unique_id": ("idempotency_key",),
    "unique_for": ("idempotency_ttl",),
    "driver": ("adapter",),
    "broker": ("url",),
    "broker_url": ("url",),
    "redis_url": ("url",),
    "prefix": ("key_prefix", "namespace"),
    "global_keyprefix": ("key_prefix",),
    "trim_snapshots": ("retention",),
    "webhook": ("webhook_url",),
    "url": ("webhook_url",),
}
_NOT_NEEDED = "Horizon's setting is not needed, since "
_ELSEWHERE = {
    "retry_after": "Its place is taken by lease, in [connections.NAME], which is renewed for as long as a job runs.",
    "block_for": _NOT_NEEDED + "workers wake as soon as a job arrives.",
    "sleep": _NOT_NEEDED + "workers wake as soon as a job arrives.",
    "rest": "To slow jobs down, give them a rate in [downstreams.NAME].",
    "force": _NOT_NEEDED + "there is no maintenance mode; see `watchbill pause`.",
    "fast_termination": _NOT_NEEDED + "`watchbill reload` starts new workers before it drains the old.",
    "memory_limit": "Use max_memory_mb, in [supervisors.NAME].",
    "defaults": "Write the defaults in [supervisors.NAME], and what differs in [environments.ENV.supervisors.NAME].",
    "trim": "Use retention, in [failed] and [metrics].",
    "use": "Use url, in [store].",
    "prefix": "Use namespace, in [store].",
    "environment": "Choose one of the [environments] with --env or WATCHBILL_ENV.",
}


def advice(place: Place, value: object) -> str:
    """A sentence on what to write instead of the unknown key at `place`."""
    *table, written = place
    key = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[- ]", "_", str(written)[:256]).lower()
    known = _keys_at(tuple(table))
    if right := next((name for name in (key, *_RENAMED.get(key, ())) if name in known), None):
        return f"Did you mean {right}?"
    if key in _ELSEWHERE:
        return _ELSEWHERE[key]
    if len(table) == 2 and table[0] == "jobs" and isinstance(value, dict) and not nearest(key, known):
        return f'A name with dots needs quotes, as in [jobs."{table[1]}.{written}"].'
    if homes := [home for home, model in _tables(Config) if key in _keys(model)]:
        return f"It belongs in {' or '.join(f'[{home}]' for home in homes[:3])}."
    if guess := nearest(key, known):
        return f"Did you mean {guess}?"
    if (foreign := nearest(key, _ELSEWHERE)) and len(key) > 6:
        return _ELSEWHERE[foreign]
    return f"The keys here are {', '.join(known)}."


def _keys(model: type[BaseModel]) -> dict[str, Any]:
    keys = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    return {key: kind for key, kind in keys.items() if model is not Config or key not in SET_BY_LOADER}


def _model_in(annotation: Any) -> type[BaseModel] | None:
    """The table inside an annotation such as `dict[Name, Table]` or `Table | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _keys_at(place: Place) -> list[str]:
    model: type[BaseModel] = Config
    parts = (part for part in place if isinstance(part, str))
    for part in parts:
        annotation = _keys(model).get(part)
        model = _model_in(annotation) or model
        if get_origin(annotation) is dict:
            next(parts, None)
    return list(_keys(model)) if place else [*_keys(model), "environments"]


def _tables(model: type[BaseModel], above: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    for key, annotation in _keys(model).items():
        if inner := _model_in(annotation):
            name = f"{above}{key}.NAME" if get_origin(annotation) is dict else above + key
            yield name, inner
            yield from _tables(inner, f"{name}.")

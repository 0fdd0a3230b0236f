"""One job's policy, resolved from its supervisor, the [jobs] tables and its decorators."""

import contextlib
import inspect
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from watchbill.core.config import Config
from watchbill.core.config.globs import matches
from watchbill.core.config.jobs import Backoff, RetrySettings
from watchbill.core.masking import Masker
from watchbill.core.masking.arguments import Job
from watchbill.core.policies.keys import KeySource, Values, template_fault

DECLARED = "__watchbill__"
MAX_TAGS = 20


@dataclass(frozen=True)
class Policy:
    tries: int | None = None
    backoff: Backoff | float | tuple[float, ...] | None = None
    dont_retry_on: tuple[type[BaseException] | str, ...] = ()
    timeout: float | None = None
    fail_on_timeout: bool = False
    max_crashes: int | None = None
    idempotency_key: KeySource | None = None
    idempotency_ttl: float = 86400
    on_doubt: Literal["fail", "rerun"] = "fail"
    on_mismatch: Literal["ignore", "fail"] = "ignore"
    without_overlapping: KeySource | None = None
    fair_by: str | None = None
    uses: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    silenced: bool = False
    own: frozenset[str] = frozenset()  # the fields set for this job, and not by its supervisor
    masker: Masker = field(default=Masker(), compare=False, repr=False)

    @property
    def guarded(self) -> bool:
        """Whether a running job holds a key, a lock or a permit."""
        return self.idempotency_key is not None or self.without_overlapping is not None or bool(self.uses)

    def delay(self, retries_so_far: int) -> float:
        """Seconds before the next attempt. A list's last entry repeats."""
        backoff = Backoff() if self.backoff is None else self.backoff
        if isinstance(backoff, Backoff):
            ceiling = min(backoff.max, backoff.base * 2.0 ** min(retries_so_far, 100))
            return random.uniform(ceiling / 2, ceiling)
        if isinstance(backoff, tuple):
            return backoff[min(retries_so_far, len(backoff) - 1)] if backoff else 0
        return backoff

    def tags_for(
        self, func: Job, args: Sequence[Any], kwargs: Mapping[str, Any], dispatched_at: float | None = None
    ) -> tuple[str, ...]:
        """A tag that cannot be built is left out: tags are for watching, and must not fail a job."""
        values, tags = Values(func, args, kwargs, dispatched_at), []
        for template in self.tags[:MAX_TAGS]:
            with contextlib.suppress(Exception):
                tags.append(values.tag(template, self.masker))
        return tuple(dict.fromkeys(filter(None, tags)))


class Problem(NamedTuple):
    fatal: bool
    message: str


def layers(func: object) -> Iterator[object]:
    """A callable and all that it wraps, outermost first."""
    for _ in range(100):  # a proxy or a mock can have a __wrapped__ without end
        if func is None:
            return
        yield func
        if inspect.ismethod(func):
            func = func.__func__
        elif isinstance(func, partial):
            func = func.func
        else:
            func = getattr(func, "__wrapped__", None)


def declared(func: object) -> dict[str, Any]:
    """What decorators have set on a function. The outer one wins."""
    found: dict[str, Any] = {}
    for layer in layers(func):
        if isinstance(settings := getattr(layer, DECLARED, None), dict):
            found = {**settings, **found}
    return found


def _set_in(table: RetrySettings | None, names: Sequence[str] | None = None) -> dict[str, Any]:
    return {name: value for name, value in table or () if value is not None and (names is None or name in names)}


class Policies:
    def __init__(self, config: Config | None, defaults: RetrySettings | None = None) -> None:
        self._tables = config.jobs if config else {}
        self._downstreams = config.downstreams if config else {}
        self._defaults = _set_in(defaults, list(RetrySettings.model_fields))
        self.masker = Masker(config.dashboard.secret_names if config else ())
        self._cached = lru_cache(maxsize=4096)(self._resolve)

    def resolve(self, name: str, func: Job | None) -> Policy:
        # By function as well as by name, since RQ names a method without its class.
        func = func.__func__ if inspect.ismethod(func) else func
        return self._cached(name, func) if func is None or inspect.isfunction(func) else self._resolve(name, func)

    def problems(self, jobs: Mapping[str, Job]) -> list[Problem]:
        """What to report at start, given the application's jobs by name."""
        found = []
        for name, func in jobs.items():
            found += [Problem(True, f"{name}: {fault}") for fault in self._faults(self.resolve(name, func), func)]
        used = {pattern for name in jobs for pattern in matches(self._tables, name)}
        for pattern, table in self._tables.items():
            if pattern not in used:
                found.append(Problem(False, f'[jobs."{pattern}"] matches no job{_nearest(pattern, list(jobs))}.'))
                faults = self._faults(Policy(**_set_in(table)), None)
                found += [Problem(True, f'[jobs."{pattern}"]: {fault}') for fault in faults]
        return found + list(self._without_effect(jobs))

    def _without_effect(self, jobs: Mapping[str, Job]) -> Iterator[Problem]:
        """One job may lack the argument of a `fair_by` or a `per`. If all do, it is probably misspelt."""
        faults: dict[str, list[str | None]] = {}
        for name, func in jobs.items():
            policy = self.resolve(name, func)
            pers = [("per", self._downstreams[each].per) for each in policy.uses if each in self._downstreams]
            for setting, template in [("fair_by", policy.fair_by), *pers]:
                if template:
                    fault = template_fault(template, func)
                    faults.setdefault(f"{setting} {template!r}", []).append(fault and f"for {name} it {fault}")
        yield from (Problem(False, f"{what} fits no job: {each[0]}.") for what, each in faults.items() if all(each))

    def _resolve(self, name: str, func: Job | None) -> Policy:
        own: dict[str, Any] = {}
        for pattern in matches(self._tables, name):
            if pattern != name:
                own |= _set_in(self._tables[pattern])
        own |= declared(func) | _set_in(self._tables.get(name))
        return Policy(**(self._defaults | own), own=frozenset(own), masker=self.masker)

    def _faults(self, policy: Policy, func: Job | None) -> Iterator[str]:
        templates = [("idempotency_key", policy.idempotency_key), ("without_overlapping", policy.without_overlapping)]
        for setting, template in [*templates, *(("the tag", tag) for tag in policy.tags)]:
            if isinstance(template, str) and (fault := template_fault(template, func)):
                yield f"{setting} {template!r} {fault}."
        for name in policy.uses:
            if name not in self._downstreams:
                yield f"uses {name!r}, but there is no [downstreams.{name}]{_nearest(name, list(self._downstreams))}."


def _nearest(name: str, known: list[str]) -> str:
    return "".join(f" (the nearest is {close})" for close in get_close_matches(name, known, 1))

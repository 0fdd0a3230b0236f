"""`@idempotent` and `@policy`: a [jobs] table, spelled on the function."""

import asyncio
import functools
import inspect
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar, cast

from pydantic import ValidationError

from watchbill.adapters.decorators.guarded import Guarded
from watchbill.core.config.jobs import JobSettings
from watchbill.core.errors import ConfigError
from watchbill.core.policies.keys import KeySource, template_fault
from watchbill.core.policies.policy import DECLARED, declared

F = TypeVar("F", bound=Callable[..., Any])
Duration = float | str
Excluded = type[BaseException] | str


def idempotent(
    key: KeySource,
    *,
    ttl: Duration | None = None,
    on_doubt: Literal["fail", "rerun"] | None = None,
    on_mismatch: Literal["ignore", "fail"] | None = None,
) -> Callable[[F], F]:
    """At most one success for each key within `ttl`, a day by default. The key is a template or a function."""
    settings = checked("idempotent", idempotency_ttl=ttl, on_doubt=on_doubt, on_mismatch=on_mismatch)
    return _Decorator({**settings, "idempotency_key": _key_source("idempotent", key)})


def policy(
    *,
    tries: int | None = None,
    backoff: Duration | Sequence[Duration] | Mapping[str, Duration] | None = None,
    dont_retry_on: Excluded | Iterable[Excluded] | None = None,
    timeout: Duration | None = None,
    fail_on_timeout: bool | None = None,
    max_crashes: int | None = None,
    without_overlapping: KeySource | None = None,
    fair_by: str | None = None,
    uses: str | Iterable[str] | None = None,
    tags: str | Iterable[str] | None = None,
    silenced: bool | None = None,
) -> Callable[[F], F]:
    """How a job is retried and limited. The names and values are those of a [jobs] table."""
    settings = checked(
        "policy",
        tries=tries,
        backoff=backoff,
        timeout=timeout,
        fail_on_timeout=fail_on_timeout,
        max_crashes=max_crashes,
        fair_by=fair_by,
        uses=_several(uses),
        tags=_several(tags),
        silenced=silenced,
    )
    if (excluded := _several(dont_retry_on)) is not None:
        if not all(isinstance(e, str) or (isinstance(e, type) and issubclass(e, BaseException)) for e in excluded):
            raise ConfigError("watchbill.policy: dont_retry_on takes exception classes or their names.")
        settings["dont_retry_on"] = excluded
    if without_overlapping is not None:
        settings["without_overlapping"] = _key_source("policy", without_overlapping)
    return _Decorator(settings)


def checked(where: str, **settings: object) -> dict[str, Any]:
    """The settings that are given, read as a [jobs] table would be."""
    try:
        return {name: value for name, value in JobSettings.model_validate(settings) if value is not None}
    except ValidationError as error:
        fault = error.errors()[0]
        raise ConfigError(f"watchbill.{where}: {fault['loc'][0]}: {fault['msg']}") from None


def _several(value: Any) -> tuple[Any, ...] | None:
    if value is None:
        return None
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _key_source(where: str, key: object) -> KeySource:
    if not isinstance(key, str) and not callable(key):
        raise ConfigError(f"watchbill.{where}: a key is a template such as 'charge:{{order_id}}', or a function.")
    return key


class _Decorator:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    def __call__(self, func: F, *extra: object, **more: object) -> F:
        if extra or more or not inspect.isfunction(func):
            raise ConfigError(
                "Watchbill's decorators take arguments, as in @watchbill.idempotent('charge:{order_id}'), "
                "and go directly on the function: below @app.task, @staticmethod or @classmethod."
            )
        if inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func):
            raise ConfigError(f"{func.__qualname__} is a generator: it returns before it has done its work.")
        settings = self._settings
        for name in ("idempotency_key", "without_overlapping"):
            if name in settings and declared(func).get(name, settings[name]) != settings[name]:
                raise ConfigError(f"{func.__qualname__} is given two values of {name}, and a job can have only one.")
        keys = settings.get("idempotency_key"), settings.get("without_overlapping"), settings.get("fair_by")
        for template in [*keys, *settings.get("tags", ())]:
            if isinstance(template, str) and (fault := template_fault(template, func)):
                raise ConfigError(f"{func.__module__}.{func.__qualname__}: {template!r} {fault}.")
        wrapper: Any = functools.wraps(func)(_awaiting(func) if inspect.iscoroutinefunction(func) else _calling(func))
        wrapper.__signature__ = inspect.signature(func)  # Celery checks arguments without following __wrapped__
        setattr(wrapper, DECLARED, {**declared(func), **settings})
        return cast(F, wrapper)


def _calling(func: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = Guarded(wrapper, args, kwargs)
        for pause in call.admission():
            time.sleep(pause)
        if call.is_duplicate:
            return call.stored_result()
        with call.held():
            return call.keep(func(*args, **kwargs))

    return wrapper


def _awaiting(func: Callable[..., Any]) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = Guarded(wrapper, args, kwargs)
        for pause in call.admission():
            await asyncio.sleep(pause)
        if call.is_duplicate:
            return call.stored_result()
        with call.held():
            return call.keep(await func(*args, **kwargs))

    return wrapper

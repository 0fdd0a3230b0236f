"""A job's arguments by name, however they were passed."""

import dataclasses
import hashlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from types import FunctionType, MethodType
from typing import Any

Job = Callable[..., Any]


def _method(func: Job) -> MethodType | None:
    found = inspect.unwrap(func, stop=inspect.ismethod)
    return found if inspect.ismethod(found) else None


def signature_of(func: Job) -> inspect.Signature:
    if isinstance(function := getattr(func, "__func__", func), FunctionType):
        return _of_function(function, bound=function is not func)
    return _signature(func)


@lru_cache(maxsize=1024)
def _of_function(function: FunctionType, bound: bool) -> inspect.Signature:
    """Every job asks. A method is remembered without its instance."""
    return _signature(MethodType(function, object()) if bound else function)


def _signature(func: Job) -> inspect.Signature:
    # A wrapper around a bound task copies the `__signature__` of its function, which still has `self`.
    return inspect.signature(_method(func) or func)


def named(func: Job, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """With defaults filled in and **kwargs spread out. Raises TypeError if the job could not be called so."""
    signature = signature_of(func)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    values = dict(bound.arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            values = {**values[name], **values}
    return values


def receiver(func: Job) -> dict[str, Any]:
    """The `self` of a bound task or method, under the name that the function gives it."""
    if (method := _method(func)) is None:
        return {}
    return dict.fromkeys(list(signature_of(method.__func__).parameters)[:1], method.__self__)


def parameters(func: Job) -> set[str] | None:
    """The names that a template may use, or None if the job takes any."""
    found = signature_of(func).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in found.values()):
        return None
    return {*found, *receiver(func)}


def has_text(value: object) -> bool:
    """False for an object that prints as its address, which differs from process to process."""
    kind: Any = type(value)
    return not inspect.isroutine(value) and (kind.__repr__ is not object.__repr__ or kind.__str__ is not object.__str__)


def canonical(value: object) -> str:
    """Text that is the same for equal values in every process."""
    if isinstance(value, Mapping):
        return "{" + ",".join(sorted(f"{canonical(key)}={canonical(item)}" for key, item in value.items())) + "}"
    if isinstance(value, set | frozenset):
        return "[" + ",".join(sorted(map(canonical, value))) + "]"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(canonical, value)) + "]"
    if dataclasses.is_dataclass(value):
        return canonical({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    return json.dumps(str(value)) if has_text(value) else canonical(getattr(value, "__dict__", type(value).__name__))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()

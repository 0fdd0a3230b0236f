"""Checking tables against the schema, and putting pydantic's errors in the file's own terms."""

from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from watchbill.core.config.problems import Place, Problem
from watchbill.core.config.schema import Config
from watchbill.core.config.spellings import SET_BY_LOADER, advice

_WORDING = {
    "missing": "is missing",
    "tuple_type": 'must be a list, such as ["a", "b"]',
    "list_type": 'must be a list, such as ["a", "b"]',
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "string_type": "must be text in quotes",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], "must be a whole number"),
    **dict.fromkeys(["float_type", "float_parsing"], "must be a number"),
    **dict.fromkeys(["bool_type", "bool_parsing"], "must be true or false"),
}


class Fault(NamedTuple):
    kind: str  # pydantic's name for it
    place: Place
    value: Any
    message: str

    def problem(self) -> Problem:
        """The value is never quoted: it may be a secret."""
        if self.kind == "extra_forbidden":
            return Problem(self.place, f"unknown key. {advice(self.place, self.value)}")
        text = self.message.removeprefix("Value error, ").replace("Input should", "must").replace("False", "false")
        if "waits" in self.place[-2:-1] and isinstance(self.value, dict):
            text = 'must be a duration. A queue name with dots needs quotes, as in "a.b" = 60'
        return Problem(self.place, _WORDING.get(self.kind, text))


def validate(tables: dict[str, Any]) -> tuple[Config | None, list[Fault]]:
    faults = [Fault("extra_forbidden", (key,), tables[key], "") for key in SET_BY_LOADER if key in tables]
    try:
        config = Config.model_validate({key: value for key, value in tables.items() if key not in SET_BY_LOADER})
    except ValidationError as error:
        faults += [_fault(details, tables) for details in error.errors(include_url=False)]
        return None, _causes(faults)
    return (None if faults else config), faults


def _fault(details: ErrorDetails, tables: Any) -> Fault:
    """pydantic's locations also name the members of unions; keep only the parts that are in the file."""
    place: list[str | int] = []
    for part in details["loc"]:
        keys = range(len(tables)) if isinstance(tables, list) else tables
        if isinstance(keys, dict | range) and part in keys:
            tables = tables[part]
            place.append(part)
    if details["type"] == "missing":
        place.append(details["loc"][-1])
    return Fault(details["type"], tuple(place), details["input"], details["msg"])


def _causes(faults: list[Fault]) -> list[Fault]:
    """One fault for each place, and none that only follows from another, as `queues` is missing beside `queue`."""
    misspelt = {fault.place[:-1] for fault in faults if fault.kind == "extra_forbidden"}
    parents = {fault.place[:-1] for fault in faults}
    kept: dict[Place, Fault] = {}
    for fault in faults:
        if not (fault.kind == "missing" and fault.place[:-1] in misspelt) and fault.place not in parents:
            kept.setdefault(fault.place, fault)
    return list(kept.values())

"""[environments.NAME]: tables laid over the rest of the config."""

from collections.abc import Iterator
from typing import Any

from watchbill.core.config.problems import Place, Problem, nearest
from watchbill.core.config.validation import Fault, validate

MAX_ENVIRONMENTS = 50

Tables = dict[str, Any]


def merge(base: Tables, overlay: Tables) -> Tables:
    """Tables merge key by key, at every depth. Any other value, a list too, is replaced whole."""
    merged = dict(base)
    for key, value in overlay.items():
        below = base.get(key)
        merged[key] = merge(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return merged


def holds(tables: Any, place: Place) -> bool:
    """Whether the key at `place`, or the list that it is in, is written in these tables."""
    for part in place:
        if isinstance(tables, list):
            return True
        if not isinstance(tables, dict) or part not in tables:
            return False
        tables = tables[part]
    return True


def locate(problem: Problem, name: str | None, base: Tables, overlay: Tables) -> Problem:
    """Name a problem by where it was written: under the environment, if that is where it came from."""
    place, text = problem
    new_table = holds(overlay, place[:2]) and not holds(base, place[:2])
    if name is None or not place or not (new_table or holds(overlay, place)):
        return problem
    if new_table and len(place) > 2 and holds(base, place[:1]) and not holds(overlay, place):
        guess = nearest(str(place[1]), base[str(place[0])])
        text += f". Did you mean {place[0]}.{guess}?" if guess else ""
    return Problem(("environments", name, *place), text)


def typos(base: Tables, overlay: Tables) -> Iterator[Fault]:
    """What is wrong in an environment that is not in use, as far as can be told without its variables."""
    for fault in validate(merge(base, overlay))[1]:
        if fault.kind == "missing":
            # A misspelt supervisor's name shows as a new supervisor that has no queues.
            wrong = len(fault.place) > 2 and holds(overlay, fault.place[:-1]) and not holds(base, fault.place[:-1])
        elif fault.kind == "extra_forbidden":
            wrong = holds(overlay, fault.place)
        else:
            wrong = holds(overlay, fault.place) and not isinstance(fault.value, dict) and "${" not in str(fault.value)
        if wrong:
            yield fault

"""${VAR} and ${VAR:-default} in the config's strings."""

import os
import re
from collections.abc import Mapping
from typing import Any

from watchbill.core.config.problems import Place, Problem

MAX_NESTING = 8
MAX_LENGTH = 1 << 16

_TOKEN = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?P<end>\}|:-))?|[{}]")


def expand(value: Any, problems: list[Problem], place: Place = (), variables: Mapping[str, str] = os.environ) -> Any:
    """A copy with the variables of every string filled in. Those that cannot be are added to `problems`."""
    if isinstance(value, dict):
        return {key: expand(member, problems, (*place, key), variables) for key, member in value.items()}
    if isinstance(value, list):
        return [expand(member, problems, (*place, index), variables) for index, member in enumerate(value)]
    if isinstance(value, str) and "${" in value:
        try:
            return _read(value, 0, variables, nesting=0, used=True)[0]
        except ValueError as error:
            problems.append(Problem(place, str(error)))
    return value


def _read(text: str, at: int, variables: Mapping[str, str], *, nesting: int, used: bool) -> tuple[str, int]:
    """Expand from `at` to the end, or inside a default to its closing brace. Returns the text and where it ended.

    A default that is not `used` may name variables that are not set.
    """
    if nesting > MAX_NESTING:
        raise ValueError(f"defaults are nested more than {MAX_NESTING} deep")
    made, braces = "", 0
    while token := _TOKEN.search(text, at):
        made, at = made + text[at : token.start()], token.end()
        if token[0] == "}" and nesting and not braces:
            return made, at
        if token[0] == "${":
            raise ValueError("write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${")
        value = variables.get(token["name"] or "")
        if token["end"] == ":-":
            default, at = _read(text, at, variables, nesting=nesting + 1, used=used and not value)
            made += value or default
        elif token["end"]:
            if value is None and used:
                raise ValueError(f"the environment variable {token['name']} is not set")
            made += value or ""
        else:
            braces += -1 if token[0] == "}" else 1
            made += token[0].removeprefix("$")
        if len(made) > MAX_LENGTH:
            raise ValueError(f"is longer than {MAX_LENGTH} characters")
    if nesting:
        raise ValueError("a ${ has no closing }")
    return made + text[at:], len(text)

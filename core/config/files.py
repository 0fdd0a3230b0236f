"""Finding the config file, and reading its TOML."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from watchbill.core.errors import ConfigError

FILE_NAME = "watchbill.toml"
MAX_BYTES = 1 << 20
MAX_DEPTH = 16

# tomllib's cost grows with the square of the number of parts in a dotted key, so these are refused unread.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.){0,999}+"|'[^'\n]{0,999}+')[ \t]*+){64}""")


def find_config(path: Path | str | None = None) -> Path | None:
    """The file named here or by WATCHBILL_CONFIG, else the nearest in this folder or above. None if there is none."""
    if named := path or os.environ.get("WATCHBILL_CONFIG"):
        return Path(named).expanduser().absolute()
    here = Path.cwd()
    return next(filter(None, map(config_in, [here, *here.parents])), None)


def config_in(folder: Path) -> Path | None:
    """The folder's watchbill.toml, or else its pyproject.toml if that has our table."""
    if os.access(folder / FILE_NAME, os.F_OK):
        return folder / FILE_NAME
    project = folder / "pyproject.toml"
    # A pyproject.toml that never mentions us is not ours to find fault with.
    if os.access(project, os.R_OK) and b"watchbill" in _bytes(project) and _our_table(_toml(project)) is not None:
        return project
    return None


def read_tables(file: Path) -> dict[str, Any]:
    tables = _toml(file)
    if (ours := _our_table(tables)) is not None:
        tables = ours
    elif file.name == "pyproject.toml":
        raise ConfigError(f"{file} has no [tool.watchbill] table.")
    if _deeper_than(tables, MAX_DEPTH):
        raise _too_deep(file)
    return tables


def _our_table(tables: dict[str, Any]) -> dict[str, Any] | None:
    match tables:
        case {"tool": {"watchbill": dict(ours)}}:
            return ours
    return None


def _bytes(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the config {file}: {error.strerror}.") from None


def _toml(file: Path) -> dict[str, Any]:
    data = _bytes(file)
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{file} is larger than a config may be (1 MiB).")
    try:
        text = data.decode("utf-8-sig")
        if _ENDLESS_KEY.search(text):
            raise _too_deep(file)
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{file} is not UTF-8 text (at line {line}). Save it as UTF-8.") from None
    except RecursionError:
        raise _too_deep(file) from None
    except ValueError as error:
        raise ConfigError(f"{file} is not valid TOML: {error}.") from None


def _deeper_than(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(member, levels - 1) for member in members)


def _too_deep(file: Path) -> ConfigError:
    return ConfigError(f"{file} is nested more than {MAX_DEPTH} levels deep.")

"""A project's .env file. The real environment always wins over it."""

import io
import os
import re
from pathlib import Path

from watchbill.core.errors import ConfigError

NAME = ".env"
MAX_BYTES = 1 << 20

_NOT_IN_USE = re.compile(r"example|sample|template|tpl|dist|test|bak|old|orig|swp|vault|enc|~$")
_exported: dict[str, str] = {}


def read(file: Path) -> dict[str, str]:
    """Nothing for a file that the application could not read either, or a virtual environment of that name."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):  # noqa: PTH113 - it never raises
        return {}
    from dotenv.main import DotEnv

    if file.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{file} is larger than an env file may be (1 MiB).")
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8, or set env_file = false in the config.")
    values = DotEnv(None, io.StringIO(text), override=False).dict()
    return {name: value for name, value in values.items() if value is not None and "=" not in name}


def export(values: dict[str, str]) -> None:
    """Add them to the environment, for the application and the pools, in place of those of the last call."""
    for name, value in _exported.items():
        if os.environ.get(name) == value:
            del os.environ[name]
    _exported.clear()
    _exported.update({name: value for name, value in values.items() if name not in os.environ})
    os.environ.update(_exported)


def others(folder: Path) -> list[Path]:
    """Env files beside .env that an application might load in its place."""
    files = {*folder.glob(".env?*"), *folder.glob("*/.env"), *folder.glob("?*.env")} - {folder / NAME}
    return sorted(file for file in files if not _NOT_IN_USE.search(file.name) and file.name != ".envrc")


def names_a_server(name: str, value: str) -> bool:
    return bool(re.search(r"(REDIS|VALKEY|BROKER).*(URL|URI|HOST|PORT|DB)", name) or re.match(r"rediss?://", value))


def refuse_if_unclear(folder: Path) -> None:
    """Our exporting .env would beat a file that the application loads, and send it to another Redis."""
    ours = {name: value for name, value in read(folder / NAME).items() if name not in os.environ}
    servers = [name for name, value in ours.items() if names_a_server(name, value)]
    for file in others(folder) if servers else ():
        theirs = read(file)
        if name := next((name for name in servers if theirs.get(name, ours[name]) != ours[name]), None):
            raise ConfigError(
                f"{folder / NAME} and {file} give {name} different values, so it is not clear which Redis the "
                f'application uses. Set {name} in the environment, or put env_file = "FILE" at the top of the config '
                "(env_file = false reads none)."
            )

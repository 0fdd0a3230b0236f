"""Importing a user's code: where it is found, what it needs set first, and what to say when it fails."""

import contextlib
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path

from watchbill.core.config import Config
from watchbill.core.config.frameworks import FRAMEWORKS
from watchbill.core.config.problems import dotted
from watchbill.core.errors import ConfigError, WatchbillError
from watchbill.core.masking.redaction import redact

_NOT_THE_USERS = (
    "<",
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
    *(str(Path(__file__).parents[2] / layer) + os.sep for layer in ("adapters", "core", "cli")),
)


class LoadError(ConfigError):
    """The user's code raised while it was imported or read."""


def source_folders(config: Config) -> list[Path]:
    """Where the project's modules are, first choice first."""
    named = [config.folder / folder for settings in config.connections.values() for folder in settings.pythonpath]
    return list(dict.fromkeys([*named, config.folder, config.folder / "src", Path.cwd()]))


def prepare_path(config: Config) -> None:
    """Make the project's modules importable, as `celery` and `rq` do for the folder they run in."""
    folders = source_folders(config)
    # Folders that we only guess at go last, where they cannot hide a library.
    guessed = folders[folders.index(config.folder) + 1 :]
    missing = [folder for folder in folders if folder.is_dir() and str(folder) not in sys.path]
    sys.path[:0] = [str(folder) for folder in missing if folder not in guessed]
    sys.path += [str(folder) for folder in missing if folder in guessed]


def export_key_prefixes(config: Config, connection: str) -> None:
    """A framework may read its prefix only once, when it is imported, which any of the user's modules may do."""
    own = config.connections[connection]
    for adapter, framework in FRAMEWORKS.items():
        asked = [own] if own.adapter == adapter else config.connections.values()
        prefixes = {each.key_prefix for each in asked if each.adapter == adapter}
        if framework.prefix_variable and len(prefixes) == 1 and (prefix := prefixes.pop()):
            os.environ[framework.prefix_variable] = prefix


def where(config: Config, connection: str) -> str:
    return f"{config.path or 'The config'}: {dotted(('connections', connection))}"


@contextlib.contextmanager
def users_code(what: str) -> Iterator[None]:
    """Turn whatever the block raises, SystemExit too, into one line that says where it happened."""
    try:
        yield
    except (WatchbillError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise LoadError(f"Cannot load {what}: {_describe(error)}") from None


def _describe(error: BaseException) -> str:
    """Never with the line of source, where a password may be written."""
    # Celery re-raises a settings module's errors as its own, from its own frames.
    while not _place(error) and (cause := error.__cause__ or error.__context__) and _place(cause):
        error = cause
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    said = f"{type(error).__name__}: {redact(' '.join(str(text).split()))}".removesuffix(": ")
    if place := _place(error):
        return f"{said} ({place})"
    if isinstance(error, ModuleNotFoundError):
        if error.name in FRAMEWORKS:
            return f"{said}. Install watchbill[{error.name}]."
        return f"{said}. Is it installed here, beside the config, or in a folder that pythonpath names?"
    return said


def _place(error: BaseException) -> str | None:
    """The innermost line of the user's own code."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}"
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [(code, line) for code, line in frames if not code.co_filename.startswith(_NOT_THE_USERS)]
    # An application may be installed among the libraries: then the last module to be imported is the best guess.
    own = own or [(code, line) for code, line in frames if code.co_name == "<module>"]
    return f"{own[-1][0].co_filename}, line {own[-1][1]}" if own else None

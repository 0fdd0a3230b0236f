"""Following a link such as `current`, which a deploy points at each new release."""

import contextlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

from watchbill.core.errors import ConfigError

_PATH_VARIABLES = ("PATH", "PYTHONPATH", "VIRTUAL_ENV")


class Interpreter(NamedTuple):
    """How to start a pool of one release, even after the link has moved on."""

    executable: str
    folder: Path
    environment: dict[str, str]


class ReleaseLink:
    """The links through which this run reached its working folder and its config. Often there are none."""

    def __init__(self, config: Path) -> None:
        self._folder = _working_folder()
        ways = [way for path in (self._folder, config.parent) for way in (path, *path.parents)]
        links = {way: way for way in ways if way.is_symlink()}
        links |= {link.resolve(): link for link in links}
        self._links = sorted(links.items(), key=lambda pair: -len(pair[0].parts))

    def through_link(self, path: Path) -> Path:
        """A path of the first release, spelled so that it follows the link."""
        return next((link / path.relative_to(root) for root, link in self._links if path.is_relative_to(root)), path)

    def now(self, path: Path) -> Path:
        """The same path in the release that the link names now."""
        for root, link in self._links:
            if path.is_relative_to(root):
                return link.resolve() / path.relative_to(root)
        return path

    def enter(self) -> None:
        try:
            os.chdir(self._folder)
        except OSError as error:
            raise ConfigError(f"Cannot enter the working folder {self._folder}: {error.strerror}.") from None

    def interpreter(self) -> Interpreter:
        environment = dict(os.environ)
        for name in environment.keys() & _PATH_VARIABLES:
            environment[name] = os.pathsep.join(map(self._moved, environment[name].split(os.pathsep)))
        return Interpreter(self._moved(sys.executable), Path.cwd(), environment)

    def _moved(self, path: str) -> str:
        """A release may have no virtual environment of its own, and then the one that runs us stays."""
        moved = self.now(Path(path))
        return str(moved) if moved != Path(path) and moved.exists() else path


def _working_folder() -> Path:
    """The kernel keeps only the resolved path. A shell leaves the one that was typed in PWD."""
    here, typed = Path.cwd(), Path(os.environ.get("PWD", ""))
    with contextlib.suppress(OSError):
        if typed.is_absolute() and typed.samefile(here):
            return typed
    # systemd and supervisord set no PWD, so there only the link's customary name can tell.
    for link in (parent / "current" for parent in here.parents):
        with contextlib.suppress(OSError):
            if link.is_symlink() and here.is_relative_to(target := os.path.realpath(link)):
                return link / here.relative_to(target)
    return here

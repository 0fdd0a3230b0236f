"""A run's socket on its own host. Orders and `alive` use it, so they need neither Redis nor code that imports."""

import contextlib
import glob
import hashlib
import logging
import os
import pickle
import socket
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import BaseModel

from watchbill.core.connection import Connection
from watchbill.core.fleet.controls import Order
from watchbill.core.fleet.roster import this_host

log = logging.getLogger("watchbill.master")

_MAX_LINE = 1 << 16
_CONNECTIONS = b"connections"  # earlier releases use another word, so neither side is sent the other's pickle


class Reply(BaseModel):
    pid: int
    error: str | None = None
    quiet_s: float | None = None  # since all of its pools last looped; None until they have started
    supervisors: list[str] = []
    stuck: dict[str, str] = {}  # why each supervisor that cannot run jobs cannot
    dropped_log_lines: int = 0


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def _folder(config: Path) -> Path:
    name = _digest(f"{this_host()} {config.parent.resolve() / config.name}")
    return Path(tempfile.gettempdir()) / f"watchbill-{os.getuid()}-{name}"


def _link_prefix() -> str:
    """Beside its socket a run keeps a link to its config, by which it is found once a release link has moved."""
    return f"config-{_digest(this_host())}-"


def _is_ours(folder: Path) -> bool:
    """Whoever can reach the socket can stop the fleet."""
    found = folder.lstat()
    return found.st_uid == os.getuid() and not found.st_mode & 0o077


class LocalServer:
    def __init__(
        self, config: Path, answer: Callable[[Order | None], Reply], connections: Callable[[], dict[str, Connection]]
    ) -> None:
        self._path, self._answer, self._connections = _folder(config) / str(os.getpid()), answer, connections
        self._link = self._path.with_name(_link_prefix() + self._path.name)
        self._socket = socket.socket(socket.AF_UNIX)
        self._threads = ThreadPoolExecutor(16, "local-order")
        try:
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            if not _is_ours(self._path.parent):
                raise PermissionError(f"{self._path.parent} is open to other users")
            self._path.unlink(missing_ok=True)
            self._socket.bind(str(self._path))
            self._link.unlink(missing_ok=True)
            self._link.symlink_to(config)
        except OSError as error:
            log.warning("`watchbill alive` will fail: %s. Set TMPDIR to a short path that can be written.", error)
            return
        self._socket.listen()
        threading.Thread(target=self._accept, name="local", daemon=True).start()

    def close(self) -> None:
        self._socket.close()
        self._threads.shutdown()
        with contextlib.suppress(OSError):
            self._path.unlink()
            self._link.unlink()
            self._path.parent.rmdir()

    def _accept(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # it has been closed
            while True:
                self._threads.submit(self._serve, self._socket.accept()[0])

    def _serve(self, caller: socket.socket) -> None:
        caller.settimeout(1)
        with caller, caller.makefile("rb") as lines, contextlib.suppress(OSError, ValueError):
            line = lines.readline(_MAX_LINE).strip()
            if line == _CONNECTIONS:
                caller.sendall(pickle.dumps(self._connections()))
                return
            caller.sendall(self._answer(Order.model_validate_json(line) if line else None).model_dump_json().encode())


def ask_local(config: Path, order: Order | None, timeout: float) -> list[Reply]:
    """One reply from each run of this config on this host. With no order, it only says how it is."""
    with ThreadPoolExecutor() as threads:
        return list(filter(None, threads.map(lambda path: _ask(path, order, timeout), _sockets(config))))


def local_connections(config: Path) -> dict[str, Connection]:
    """The connections as a run of this config on this host resolved them. Empty if there is none."""
    # A run of another release may name modules and classes that this one does not have.
    unreadable = OSError, EOFError, pickle.UnpicklingError, ImportError, AttributeError, TypeError
    for path in _sockets(config):
        with socket.socket(socket.AF_UNIX) as server, contextlib.suppress(*unreadable):
            server.settimeout(5)
            server.connect(str(path))
            server.sendall(_CONNECTIONS + b"\n")
            if found := pickle.loads(server.makefile("rb").read()):  # only this user can write to the folder
                return dict(found)
    return {}


def _sockets(config: Path) -> list[Path]:
    folder = _folder(config)
    found = set[Path]()
    with contextlib.suppress(OSError):
        found.update(_matching(folder, "[0-9]*") if _is_ours(folder) else ())
    for link in _matching(folder.parent, f"watchbill-{os.getuid()}-*/{_link_prefix()}*"):
        with contextlib.suppress(OSError):  # its run has just ended
            if _is_ours(link.parent) and _folder(link.readlink()) == folder:
                found.add(link.with_name(link.name.rpartition("-")[2]))
    return sorted(found)


def _matching(folder: Path, pattern: str) -> list[Path]:
    """`Path.glob` raises if a folder goes while it looks, as one does when any run on this host ends."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder)]  # noqa: PTH207


def _ask(path: Path, order: Order | None, timeout: float) -> Reply | None:
    with socket.socket(socket.AF_UNIX) as server:
        server.settimeout(timeout)
        try:
            server.connect(str(path))
            server.sendall(f"{order.model_dump_json() if order else ''}\n".encode())
            return Reply.model_validate_json(server.makefile("rb").read(_MAX_LINE))
        except (ConnectionRefusedError, FileNotFoundError):
            return None  # left by a run that was killed
        except (OSError, ValueError):
            return Reply(pid=int(path.name), error="It did not answer.")

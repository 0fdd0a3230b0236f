"""The store of a project that has no Redis: an embedded server behind a socket in a private folder on this host.

The first command to need it starts it, and all of this user's commands share it. When the last has ended, however it
ended, the server saves its data and exits. It serves only to watch: no job, key or lock may depend on one host.
"""

import atexit
import fcntl
import hashlib
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from redis import ConnectionError as RedisConnectionError
from redis import RedisError, UnixDomainSocketConnection

from watchbill.core.errors import ConfigError
from watchbill.core.local_store import server
from watchbill.core.process.private_folder import private_folder
from watchbill.core.redis.demotion import following
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.private_server import embedded_binary, server_binary

_LONGEST_SOCKET_PATH = 100
_STARTS_WITHIN = 20


class LocalStore(Endpoint):
    @classmethod
    def of(cls, broker: str) -> Self:
        """Like a Redis broker's, the state belongs to the broker, so it outlasts a deploy to another folder."""
        name = hashlib.sha256(broker.encode(errors="replace")).hexdigest()[:16]
        try:
            folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "watchbill" / name
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / server.USERS).touch()
        except (OSError, RuntimeError):  # a service's user often has no home to write in
            try:
                folder = private_folder(f"store-{name}")
            except OSError as error:
                raise ConfigError(f"There is no folder to keep state in: {error}. Set [store] url.") from None
        return cls({"path": str(folder.absolute())})

    def __str__(self) -> str:
        return self._address

    def connect(self, timeout: float | None = 5) -> Any:
        folder = Path(self.options["path"])

        class Starting(UnixDomainSocketConnection):  # type: ignore[misc]
            def _connect(self) -> Any:
                _serve(folder)
                return super()._connect()

        client = Endpoint({"path": _join(folder)}).connect(timeout)
        client.connection_pool.connection_class = following(Starting)
        return client

    def explain(self, error: Exception) -> str:
        return str(error)


@cache
def _join(folder: Path) -> str:
    """Count this process among the users until it ends. Returns the path of the socket."""
    fcntl.flock(os.open(folder / server.USERS, os.O_CREAT | os.O_RDONLY, 0o600), fcntl.LOCK_SH)
    path = str(folder / server.SOCKET)
    if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
        path = f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}/{server.SOCKET}"
    # In a container the server is killed as soon as the command ends, before it can save by itself.
    atexit.register(_answers, path, "SAVE")
    return path


def _answers(path: str, command: str = "PING") -> bool:
    with suppress(RedisError, OSError), Endpoint({"path": path}).connect() as client:
        return bool(client.execute_command(command))
    return False


def _program() -> str:
    """The embedded one first, since a system's Redis may not read the file that it wrote."""
    for find in (embedded_binary, server_binary):
        with suppress(Exception):
            return find()
    raise RedisConnectionError("There is nowhere to keep state. Install the extra [rabbitmq], or set [store] url.")


def _serve(folder: Path) -> None:
    starter, deadline = None, time.monotonic() + _STARTS_WITHIN
    while not _answers(_join(folder)):
        if (starter and starter.poll()) or time.monotonic() > deadline:
            raise RedisConnectionError(
                f"The store on this host does not start. See {folder / server.LOG}. "
                "Deleting that folder starts it afresh, without its mutes, incidents and charts."
            )
        if starter is None or starter.returncode == 0:  # 0: another process's server was starting or stopping
            nowhere = subprocess.DEVNULL  # cron waits for whoever holds the command's output open
            command = [sys.executable, "-I", "-S", server.__file__, _program()]
            starter = subprocess.Popen(
                command, cwd=folder, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
            )
        time.sleep(0.02)

"""Under `run`, the periodic jobs of connections that have no supervisor, and so no sidecar.

The master never imports the application, so one that needs it gets a process. That process runs this module.
"""

import contextlib
import logging
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator

from setproctitle import setproctitle

from watchbill.adapters.loading.importing import prepare_path
from watchbill.adapters.schedules.duties import open_duty, watching
from watchbill.core.errors import WatchbillError
from watchbill.core.process import logs
from watchbill.core.process.loop import Loop
from watchbill.core.process.startup import leave
from watchbill.core.project import Project
from watchbill.core.schedules.duty import Part
from watchbill.core.transfer.sending import Sending

RESTART_AFTER = 5


@contextlib.contextmanager
def looking_after_unserved(project: Project, json_logs: bool) -> Iterator[None]:
    config = project.config
    unserved = config.connections.keys() - set(map(config.connection_of, config.supervisors))
    importing = {name for name, each in config.connections.items() if getattr(each, each.framework.schedule_key)}
    with watching(project, unserved - importing, Part.MASTER), contextlib.ExitStack() as stack:
        for name in unserved & importing:
            stack.callback(_Child(project, name, json_logs).stop)
        yield


class _Child:
    def __init__(self, project: Project, connection: str, json_logs: bool) -> None:
        self._order = pickle.dumps((project.config, project.connections, connection, json_logs))
        self._socket: socket.socket | None = None
        self._loop = Loop("The process for periodic jobs", self._run, after_error=RESTART_AFTER).start()

    def _run(self) -> float:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                child = subprocess.Popen(
                    [sys.executable, "-m", __name__], stdin=theirs.fileno(), start_new_session=True
                )
            self._socket = ours
            with contextlib.suppress(OSError):
                ours.sendall(self._order)
                if not self._loop.stopped and ours.recv(1):  # it has found nothing to do
                    self._loop.stop()
        child.wait()
        return RESTART_AFTER

    def stop(self) -> None:
        self._loop.stop()
        with contextlib.suppress(OSError):
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)


def _serve() -> None:
    """Until the master closes our standard input, or dies."""
    config, connections, name, json_logs = pickle.load(sys.stdin.buffer)
    setproctitle(f"watchbill: {name}: periodic jobs")
    prepare_path(config)
    try:
        duty = open_duty(project := Project(config, connections), name, Part.MASTER)
    except WatchbillError as error:
        logs.setup(json_logs)
        logging.getLogger("watchbill.schedules").error("%s", error)
        return
    logs.setup(json_logs)  # after the application's own logging, which may disable ours
    if duty.is_needless():
        os.write(0, b".")
        return
    broker = connections[name].broker if config.connections[name].scheduler else None
    outbox = Sending(project.failed(name), broker).start() if broker else None
    duty.start()
    sys.stdin.buffer.read()
    duty.stop()
    if outbox:
        outbox.stop()


if __name__ == "__main__":
    _serve()
    leave(0)

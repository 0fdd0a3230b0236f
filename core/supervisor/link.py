"""What a framework's remote control, in the sidecar, can ask of the pool."""

import threading
from collections.abc import Callable

from watchbill.core.process.channel import Channel
from watchbill.core.supervisor.messages import Note, Roster, Stop


class Link:
    def __init__(self, channel: Channel, worker_name: Callable[[int], str]) -> None:
        self._channel, self.worker_name = channel, worker_name
        self._lock = threading.Lock()

    def roster(self) -> Roster:
        with self._lock:
            self._channel.send("roster")
            return self._channel.receive() or Roster([], [], {})

    def stop_job(self, token: str, number: int) -> None:
        self._tell(Stop(token, number))

    def pass_on(self, note: object) -> None:
        self._tell(Note(note))

    def quit(self) -> None:
        self._tell("quit")

    def _tell(self, message: object) -> None:
        with self._lock:
            self._channel.send(message)

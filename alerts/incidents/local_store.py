"""Incidents and notifications kept on this host, for the alert that the store itself cannot be used."""

import fcntl
import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from watchbill.alerts.incidents.state import Notification, Outcome, State, Thread
from watchbill.alerts.incidents.store import MAX_NOTIFICATIONS, RETENTION
from watchbill.core.process.private_folder import private_folder, replace_file
from watchbill.core.project import Project

log = logging.getLogger("watchbill.alerts")


class _Contents(BaseModel):
    state: State = State()
    notifications: list[Notification] = Field(default=[], alias="letters")
    turns: dict[str, float] = {}  # destination, to when the next sender may try
    turns_at: float = 0  # when one was last set; a time before that means that the clock went back
    threads: dict[str, Thread] = {}


def local_name(project: Project, more: object) -> str:
    """A file name that is the same for every process which watches these servers."""
    endpoints, config = sorted(each.place for each in project.connections.values()), project.config
    identity = repr([endpoints, config.store.url, config.store.namespace, config.environment, more])
    return hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:24]


class LocalIncidentStore:
    """A locked file, which this user's checkers and `check` commands share. Memory serves if it cannot be written."""

    def __init__(self, name: str) -> None:
        self._lock = threading.Lock()
        self._memory = _Contents()
        self._turns: dict[str, float] = {}  # our own
        self._path: Path | None = None
        try:
            self._path = private_folder("alerts") / f"{name}.json"
        except OSError as error:
            self._do_without_file(error)

    @property
    def blank(self) -> bool:
        return not self._path.exists() if self._path else self._memory == _Contents()

    def update(self, change: Callable[[State], Outcome]) -> Outcome:
        with self._edit() as contents:
            outcome = change(contents.state)
            contents.notifications = [*contents.notifications, *outcome.notifications][-MAX_NOTIFICATIONS:]
        return outcome

    def claim(self, destination: str, seconds: float) -> Notification | float | None:
        if self.blank:
            return None
        with self._edit() as contents:
            notification = next(
                (notification for notification in contents.notifications if notification.destination == destination),
                None,
            )
            if notification is None:
                return None
            now, turn = time.time(), contents.turns.get(destination, 0)
            if now < contents.turns_at:
                contents.turns.clear()
            elif now < turn != self._turns.get(destination):
                return turn - now
            contents.turns[destination] = self._turns[destination] = now + seconds
            contents.turns_at = now
            return notification.model_copy(update={"tried_at": now})

    def settle(self, notification: Notification, pause: float, error: str | None = None) -> None:
        with self._edit() as contents:
            contents.turns_at = time.time()
            contents.turns[notification.destination] = contents.turns_at + pause
            if error is None:
                contents.notifications = [other for other in contents.notifications if other.id != notification.id]
            contents.notifications = [
                notification if other.id == notification.id else other for other in contents.notifications
            ]

    def thread(self, notification_id: str) -> Thread | None:
        with self._edit() as contents:
            return contents.threads.get(notification_id)

    def keep_thread(self, thread: Thread) -> None:
        with self._edit() as contents:
            contents.threads = dict([*contents.threads.items(), (thread.notification.id, thread)][-100:])

    @contextmanager
    def _edit(self) -> Iterator[_Contents]:
        with self._lock, ExitStack() as stack:
            try:
                if self._path:
                    # The folder is what is locked, because the file is replaced and removed.
                    folder = os.open(private_folder("alerts"), os.O_RDONLY)
                    stack.callback(os.close, folder)
                    fcntl.flock(folder, fcntl.LOCK_EX)
                    stack.callback(fcntl.flock, folder, fcntl.LOCK_UN)  # a forked child may hold a copy
                    self._memory = _read(self._path)
            except OSError as error:
                self._do_without_file(error)
            yield self._memory
            self._save()

    def _save(self) -> None:
        contents = self._memory
        contents.notifications = [
            notification for notification in contents.notifications if notification.at > time.time() - RETENTION
        ]
        needed = bool(contents.notifications or contents.state.incidents)
        if not needed:
            self._memory = _Contents()
        try:
            if self._path and needed:
                replace_file(self._path, contents.model_dump_json(by_alias=True).encode())
            elif self._path:
                self._path.unlink(missing_ok=True)
        except OSError as error:
            self._do_without_file(error)

    def _do_without_file(self, error: OSError) -> None:
        log.warning(
            "An alert about Redis will be lost if this process stops, as it cannot be saved to a file: %s", error
        )
        self._path = None


def _read(path: Path) -> _Contents:
    try:
        return _Contents.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return _Contents()

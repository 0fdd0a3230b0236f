"""Incidents and letters kept on this host, for the one alert that the store cannot hold: that it is unreachable."""

import fcntl
import hashlib
import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from watchbill.alerts.book import CLAIM_SECONDS, MAX_LETTERS, RETENTION
from watchbill.alerts.state import Letter, Outcome, State, Thread

log = logging.getLogger("watchbill.alerts")


class _Contents(BaseModel):
    state: State = State()
    letters: list[Letter] = []
    turns: dict[str, float] = {}  # destination, to when the next sender may try
    threads: dict[str, Thread] = {}


class LocalBook:
    """A locked file, which this user's checkers and `check` commands share. Memory serves if it cannot be written."""

    def __init__(self, identity: str) -> None:
        self._name = f"{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:24]}.json"
        self._lock = threading.Lock()
        self._memory = _Contents()
        self._path: Path | None = None
        try:
            self._path = _private_folder() / self._name
        except OSError as error:
            self._do_without_file(error)

    @property
    def blank(self) -> bool:
        return not self._path.exists() if self._path else self._memory == _Contents()

    def update(self, change: Callable[[State], Outcome]) -> Outcome:
        with self._edit() as contents:
            outcome = change(contents.state)
            contents.letters = [*contents.letters, *outcome.letters][-MAX_LETTERS:]
        return outcome

    def claim(self, destination: str) -> Letter | float | None:
        if self.blank:
            return None
        with self._edit() as contents:
            letter = next((letter for letter in contents.letters if letter.destination == destination), None)
            if letter is None:
                return None
            if (left := contents.turns.get(destination, 0) - time.time()) > 0:
                return left
            contents.turns[destination] = time.time() + CLAIM_SECONDS
            return letter

    def settle(self, letter: Letter, pause: float, error: str | None = None) -> None:
        with self._edit() as contents:
            contents.turns[letter.destination] = time.time() + pause
            if error is None:
                contents.letters = [other for other in contents.letters if other.id != letter.id]

    def thread(self, letter_id: str) -> Thread | None:
        with self._edit() as contents:
            return contents.threads.get(letter_id)

    def keep_thread(self, thread: Thread) -> None:
        with self._edit() as contents:
            contents.threads = dict([*contents.threads.items(), (thread.letter.id, thread)][-100:])

    @contextmanager
    def _edit(self) -> Iterator[_Contents]:
        with self._lock, ExitStack() as stack:
            try:
                if self._path:
                    # The folder is what is locked, because the file is replaced and removed.
                    folder = os.open(_private_folder(), os.O_RDONLY)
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
        contents.letters = [letter for letter in contents.letters if letter.at > time.time() - RETENTION]
        needed = bool(contents.letters or contents.state.incidents)
        if not needed:
            self._memory = _Contents()
        try:
            if self._path and needed:
                draft = self._path.with_suffix(".new")
                draft.write_text(contents.model_dump_json(), "utf-8")
                draft.replace(self._path)
            elif self._path:
                self._path.unlink(missing_ok=True)
        except OSError as error:
            self._do_without_file(error)

    def _do_without_file(self, error: OSError) -> None:
        log.warning("An alert about Redis will not outlast this process, as no file can hold it: %s", error)
        self._path = None


def _read(path: Path) -> _Contents:
    try:
        return _Contents.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return _Contents()


def _private_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"watchbill-alerts-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private to this user")
    return folder

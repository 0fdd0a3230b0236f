"""Messages between our own processes, over a socket pair that no other process has."""

import pickle
import socket
import struct
from collections import deque
from typing import Any

_LENGTH = struct.Struct("!Q")


class Channel:
    """A parent makes its end non-blocking, so that a frozen child can never stall it."""

    def __init__(self, sock: socket.socket, *, blocking: bool) -> None:
        sock.setblocking(blocking)
        self._sock = sock
        self._unsent = bytearray()
        self._unread = bytearray()
        self._messages: deque[Any] = deque()
        self.open = True

    def fileno(self) -> int:
        return self._sock.fileno()

    def stop_blocking(self) -> None:
        self._sock.setblocking(False)

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def send(self, message: object) -> None:
        """A message to a process that has gone is dropped; reading is what notices."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._unsent += _LENGTH.pack(len(data)) + data
        self.flush()

    def flush(self) -> None:
        try:
            while self._unsent:
                del self._unsent[: self._sock.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()

    def receive(self) -> Any:
        """For a blocking end: the next message, or None once the other end is closed."""
        while not self._messages and self.open:
            self._read()
        return self._messages.popleft() if self._messages else None

    def arrived(self) -> list[Any]:
        """For a non-blocking end: the messages that are here."""
        messages = self.peek()
        self._messages.clear()
        return messages

    def peek(self) -> list[Any]:
        while self.open and self._read():
            pass
        return list(self._messages)

    def close(self) -> None:
        self.open = False
        self._sock.close()

    def _read(self) -> bool:
        """Returns whether more may be waiting."""
        try:
            data = self._sock.recv(65536)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self.open = bool(data)
        self._unread += data
        while len(self._unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._unread)[0]
            if len(self._unread) < end:
                break
            self._messages.append(pickle.loads(self._unread[_LENGTH.size : end]))
            del self._unread[:end]
        return len(data) == 65536

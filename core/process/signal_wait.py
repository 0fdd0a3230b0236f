"""Waiting on sockets and signals at once. Signals are queued, and the loop acts on them in its own time."""

import contextlib
import select
import signal
import socket
from collections.abc import Iterable

from watchbill.core.process.channel import Channel


class SignalWait:
    def __init__(self, *signals: signal.Signals) -> None:
        self._signals = signals
        self._caught: list[int] = []
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        for number in signals:
            signal.signal(number, lambda number, _: self._caught.append(number))

    def wake(self) -> None:
        """From another thread."""
        with contextlib.suppress(BlockingIOError):
            self._writer.send(b"\0")

    def wait(self, timeout: float, channels: Iterable[Channel], also: int | None = None) -> set[int]:
        """Returns the descriptors that are ready. Unsent messages go out meanwhile."""
        poll = select.poll()
        for descriptor in (self._reader.fileno(), also):
            if descriptor is not None:
                poll.register(descriptor, select.POLLIN)
        for channel in channels:
            if channel.has_unsent:
                channel.flush()
            if channel.open:
                poll.register(channel.fileno(), select.POLLIN | select.POLLOUT if channel.has_unsent else select.POLLIN)
        ready = {descriptor for descriptor, _ in poll.poll(max(0, timeout * 1000))}
        if self._reader.fileno() in ready:
            self._reader.recv(4096)
        return ready

    def signals(self) -> list[int]:
        caught, self._caught = self._caught, []
        return caught

    def close(self) -> None:
        """In a forked child."""
        signal.set_wakeup_fd(-1)
        for number in self._signals:
            signal.signal(number, signal.SIG_DFL)
        self._reader.close()
        self._writer.close()

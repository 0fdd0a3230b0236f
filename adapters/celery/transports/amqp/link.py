"""One long-lived connection to RabbitMQ."""

import contextlib
import socket
from collections.abc import Iterator
from typing import Any

from amqp.exceptions import AMQPError, ConsumerCancelled

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress, discard
from watchbill.core.errors import UnreachableError

HEARTBEAT = 20
_ANSWER_WITHIN = 30  # a quorum queue that is electing its leader keeps a call waiting
# py-amqp drops a connection whose data has waited for a second, as it does during a memory alarm.
_PATIENT = {socket.TCP_USER_TIMEOUT: 0} if hasattr(socket, "TCP_USER_TIMEOUT") else {}
_CHUNK = 1 << 14  # py-amqp copies the rest of its buffer at each read


def _starts_with_whole_frame(data: bytes) -> bool:
    """A frame has 7 bytes of header, of which the last 4 are its payload's size, then that payload and one byte."""
    return len(data) >= 8 + int.from_bytes(data[3:7])


class AmqpLink:
    def __init__(self, address: AmqpAddress) -> None:
        self._address = address
        self.connection = address.connect(heartbeat=HEARTBEAT, confirm_publish=False, socket_settings=_PATIENT)
        self.socket = self.connection.connection.sock
        self._broken = False
        self.bound_calls()

    def bound_calls(self) -> None:
        self.socket.settimeout(_ANSWER_WITHIN)

    @contextlib.contextmanager
    def talking(self) -> Iterator[None]:
        """Raises UnreachableError in place of the client's errors."""
        try:
            yield
        except ConsumerCancelled:
            # A new connection is meant: a queue that comes back may have forgotten our last acknowledgements.
            raise UnreachableError(
                "RabbitMQ has ended a consumer: its queue was deleted, or its node is down."
            ) from None
        except (OSError, AMQPError) as error:
            self._broken = True
            raise UnreachableError(self._address.explain(error)) from None

    def channel(self) -> Any:
        channel = self.connection.channel()
        channel.auto_decode = False
        return channel

    def read(self, timeout: float) -> bool:
        """Handle one thing that the broker has sent. False if there was none."""
        try:
            self.connection.connection.drain_events(timeout=timeout)
        except TimeoutError as error:
            if error.errno:  # the kernel has given up on the peer
                raise
            return False
        return True

    def read_all(self) -> None:
        """Handle all that has come. It fills py-amqp's buffer, since `read` makes 15 system calls for one message."""
        connection = self.connection.connection
        transport = connection.transport
        while chunk := self._arrived(transport):
            transport._read_buffer += chunk
            while _starts_with_whole_frame(transport._read_buffer):
                connection.on_inbound_frame(transport.read_frame())

    def _arrived(self, transport: Any) -> bytes:
        try:
            with transport.having_timeout(0):
                chunk: bytes = self.socket.recv(_CHUNK)
        except TimeoutError as error:
            if error.errno:
                raise
            return b""
        if not chunk:
            raise OSError("Server unexpectedly closed connection")
        return chunk

    def beat(self) -> None:
        self.connection.connection.heartbeat_tick()

    def close(self) -> None:
        discard(self.connection, politely=not self._broken)


def refusal(address: AmqpAddress, error: Any) -> str:
    """What RabbitMQ closed a channel with, and the fix."""
    said = str(error.reply_text).partition(" - ")[2] or str(error.reply_text)
    fix = {
        403: " Grant the user configure, write and read on it, with `rabbitmqctl set_permissions`.",
        406: " Give the app's Queue the same arguments as the queue in RabbitMQ has." * ("inequivalent" in said),
    }.get(error.reply_code, "")
    return f"RabbitMQ at {address} refuses: {said.rstrip('.')}.{fix * ('exclusive' not in said)}"

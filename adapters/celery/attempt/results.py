"""Results as the application's own `result_serializer` has them."""

from typing import Any

from kombu import serialization


class ResultSerializer:
    def __init__(self, app: Any) -> None:
        self._conf = app.conf

    def dumps(self, value: Any) -> bytes:
        content_type, encoding, body = serialization.dumps(value, self._conf.result_serializer)
        return f"{content_type} {encoding}\n".encode() + (body.encode() if isinstance(body, str) else bytes(body))

    def loads(self, data: bytes) -> Any:
        head, _, body = data.partition(b"\n")
        # Only what the application accepts: Redis must not be a way to make it unpickle.
        accepted = [self._conf.result_serializer, *(self._conf.result_accept_content or self._conf.accept_content)]
        content_type, encoding = head.decode().split()
        return serialization.loads(body, content_type, encoding, accept=serialization.prepare_accept_content(accepted))

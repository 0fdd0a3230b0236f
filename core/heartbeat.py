"""Keeping alive the keys and permits that the user's own workers hold. A supervisor does this for its own."""

import contextlib
import threading
from collections.abc import Callable, Iterable

from redis import RedisError

from watchbill.core.services import Services


def beat(services: Services, owners: Iterable[str]) -> None:
    with contextlib.suppress(RedisError):
        for owner in owners:
            services.guards.keep_alive(owner, services.lease)


def start_heartbeat(services: Services, owners: Callable[[], Iterable[str]], stop: threading.Event) -> None:
    def loop() -> None:
        while not stop.is_set():
            beat(services, owners())
            stop.wait(min(1, services.lease / 4))  # the guards take a longer silence from everyone for an outage

    threading.Thread(target=loop, name="watchbill-heartbeat", daemon=True).start()

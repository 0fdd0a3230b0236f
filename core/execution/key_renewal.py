"""Keeping alive the keys and permits that the user's own workers hold. A supervisor does this for its own."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterable

from redis import RedisError

from watchbill.core.execution.services import Services

log = logging.getLogger("watchbill.worker")


def beat(services: Services, owners: Iterable[str]) -> None:
    with contextlib.suppress(RedisError):
        for owner in owners:
            services.guards.keep_alive(owner, services.lease)


def start_heartbeat(services: Services, owners: Callable[[], Iterable[str]], stop: threading.Event) -> None:
    def loop() -> None:
        while not stop.is_set():
            try:
                beat(services, owners())
            except Exception:
                log.exception("A heartbeat failed.")  # the next must still come, or running jobs lose their keys
            stop.wait(min(1, services.lease / 4))  # the guards take a longer silence from everyone for an outage

    threading.Thread(target=loop, name="watchbill-heartbeat", daemon=True).start()

"""Keeping alive the keys and permits that the user's own workers hold. A supervisor does this for its own."""

import contextlib
from collections.abc import Callable, Iterable

from redis import RedisError

from watchbill.core.execution.services import Services
from watchbill.core.ledger.ledger import OWN_WORKER_SEEN_S
from watchbill.core.process.loop import Loop


def renew_keys(services: Services, owners: Iterable[str]) -> None:
    with contextlib.suppress(RedisError):
        for owner in owners:
            services.guards.keep_alive(owner, services.lease)


def key_renewal(services: Services, owners: Callable[[], Iterable[str]]) -> Loop:
    pause = min(1, services.lease / 4)  # the guards take a longer silence from everyone for an outage

    def step() -> float:
        renew_keys(services, owners())
        return pause

    def note_alive() -> float:
        services.ledger.note_own_worker()
        return OWN_WORKER_SEEN_S / 10

    return Loop("Renewing keys", step, note_alive, after_error=pause)

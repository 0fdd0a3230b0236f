"""Writing revocations to Redis. Celery keeps them in worker memory, which a held job outlives."""

import logging
from functools import partial
from typing import Any

from celery.utils.functional import maybe_list
from celery.worker import state
from celery.worker.control import Panel
from redis import RedisError

from watchbill.core.ledger import Holds

log = logging.getLogger("watchbill.worker")


def remember_revocations(holds: Holds) -> None:
    def command(stock: Any, panel: Any, **arguments: Any) -> Any:
        try:
            holds.revoke([str(id) for id in maybe_list(arguments.get("task_id")) or ()], state.REVOKE_EXPIRES)
        except RedisError as error:
            log.warning("Cannot record a revocation: %s", error)
        return stock(panel, **arguments)

    for name in ("revoke", "terminate"):
        Panel.data[name] = partial(command, Panel.data[name])

"""What must hold before supervisors take jobs from a broker outside Redis, and the ledgers that none of them serves."""

import logging
from collections.abc import Iterable

from watchbill.core.errors import ConfigError
from watchbill.core.ledger.ledger import left_behind
from watchbill.core.project import Project
from watchbill.core.redis.durability import weakness
from watchbill.core.redis.no_redis import NEEDS_A_STORE

log = logging.getLogger("watchbill.master")


def check_stores(project: Project, served: Iterable[str]) -> None:
    """Raises a WatchbillError unless each broker lets us in, and its jobs are as safe in the store as with it."""
    for name in served:
        connection = project.connections[name]
        if connection.broker is None:
            continue
        if not connection.has_redis:
            raise ConfigError(f"[connections.{name}] cannot run jobs. {NEEDS_A_STORE}")
        ledger = project.ledger(name)
        if found := weakness(ledger.redis):
            raise ConfigError(
                f"The Redis at {ledger.address.endpoint} could lose jobs that it has taken from {connection.broker}. "
                f"{found} Or name another Redis in [store] url."
            )
        connection.broker.check()
        ours = {each.ledger_address.scope for each in project.connections.values()}
        for broker in left_behind(ledger.redis, ledger.namespace).difference(ours):
            log.warning("%s", how_to_release(broker))


def how_to_release(broker: str) -> str:
    return (
        f"The store has jobs of {broker}, and no supervisor serves them. "
        "Run `watchbill release` with a config that names that broker in the same way, and this store."
    )

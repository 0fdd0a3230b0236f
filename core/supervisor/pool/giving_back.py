"""What a pool leaves behind as it stops."""

from watchbill.core.fleet.roster import Fleet
from watchbill.core.ledger import Holds
from watchbill.core.ledger.inbox import Inbox
from watchbill.core.supervisor.worker.pool_context import PoolContext
from watchbill.core.transfer.sending import flush_or_warn


def give_back_unserved(context: PoolContext) -> None:
    """Where no other pool serves a queue, the jobs that wait only for one go back to where stock workers find them."""
    services, holds = context.services, Holds(context.services.ledger)
    served = {
        queue
        for other in Fleet(services.project.store).supervisors()
        if other.id != context.lease.id
        and other.connection == services.connection
        and other.state != "draining"
        and not other.silent
        and other.takes_turns
        for queue in other.queues
    }
    unserved = set(context.settings.queues) - served
    for queue in unserved & holds.queues():
        holds.hand_back_pool_holds(queue)
    if services.ledger.broker:
        for queue in unserved:
            Inbox(services.ledger).give_back(queue)
        if not served:
            flush_or_warn(services.failed)

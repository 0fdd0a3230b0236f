"""What a pool leaves behind as it stops, when its broker is outside Redis."""

from watchbill.core.fleet.roster import Fleet
from watchbill.core.ledger.inbox import Inbox
from watchbill.core.supervisor.worker.pool_context import PoolContext
from watchbill.core.transfer.sending import flush_or_warn


def give_back_unserved(context: PoolContext) -> None:
    """The inboxes that no other pool reads go back to the broker, where stock workers find their jobs."""
    services, inbox = context.services, Inbox(context.services.ledger)
    served = {
        queue
        for other in Fleet(services.project.store).supervisors()
        if other.id != context.lease.id
        and other.connection == services.connection
        and other.state != "draining"
        and not other.silent
        for queue in other.queues
    }
    for queue in set(context.settings.queues) - served:
        inbox.give_back(queue)
    if not served:
        flush_or_warn(services.failed)

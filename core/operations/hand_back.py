"""Handing everything back, so that stock workers can take over."""

from typing import NamedTuple

from watchbill.core.errors import UnreachableError
from watchbill.core.execution.services import Services
from watchbill.core.figures import count
from watchbill.core.ledger import Holds, Lease
from watchbill.core.ledger.inbox import Inbox
from watchbill.core.supervisor.pool.recovery import HOST_LOST, fail_orphaned, recover
from watchbill.core.transfer.sending import flush


class Released(NamedTuple):
    held: int  # holds that went back to the framework
    recovered: int  # jobs of dead supervisors that went back to their queues
    failed: int  # jobs of dead supervisors that are not safe to run again, and are now listed
    live: int  # supervisors whose lease has not run out; their jobs were left alone


def release(services: Services) -> Released:
    lease, recovered, failed, inbox = Lease(services.ledger, 60), 0, 0, Inbox(services.ledger)
    unclaimed = sum(summary.listed for summary in services.ledger.summaries(inbox.queues()).values())
    while lapsed := lease.renew([]).lapsed:
        for token in (token for other in lapsed for token in lease.adopt(other)):
            if found := recover(lease, services, token, HOST_LOST._replace(cause="interrupt")):
                fail_orphaned(lease, services, found[0], found[1].failure)
            failed, recovered = failed + bool(found), recovered + (not found)
    lease.close()
    held = Holds(services.ledger).hand_back()
    for queue in inbox.queues():
        inbox.give_back(queue)
    if left := flush(services.failed):
        raise UnreachableError(
            f"{services.ledger.broker} has not taken {count(left, 'job')}. They are safe in the store: release again."
        )
    return Released(held + unclaimed, recovered, failed, services.ledger.leases())

"""Handing everything back, so that stock workers can take over."""

from typing import NamedTuple

from watchbill.core.execution.services import Services
from watchbill.core.ledger import Holds, Lease
from watchbill.core.supervisor.pool.recovery import HOST_LOST, fail_orphaned, recover


class Released(NamedTuple):
    held: int  # holds that went back to the framework
    recovered: int  # jobs of dead supervisors that went back to their queues
    failed: int  # jobs of dead supervisors that are not safe to run again, and are now listed
    live: int  # supervisors whose lease has not run out; their jobs were left alone


def release(services: Services) -> Released:
    lease, recovered, failed = Lease(services.ledger, 60), 0, 0
    while lapsed := lease.renew([]).lapsed:
        for token in (token for other in lapsed for token in lease.adopt(other)):
            if found := recover(lease, services, token, HOST_LOST._replace(cause="interrupt")):
                fail_orphaned(lease, services, found[0], found[1].failure)
            failed, recovered = failed + bool(found), recovered + (not found)
    lease.close()
    return Released(Holds(services.ledger).hand_back(), recovered, failed, services.ledger.leases())

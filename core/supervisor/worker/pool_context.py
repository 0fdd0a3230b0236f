"""What a pool's parts share, and its children inherit."""

from dataclasses import dataclass

from setproctitle import setproctitle

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.execution.services import Services
from watchbill.core.ledger import Lease
from watchbill.core.schedules.duty import Duty
from watchbill.core.supervisor.worker.runner import Runner
from watchbill.core.transfer.demand import Demand


@dataclass(frozen=True)
class PoolContext:
    supervisor: str
    runner: Runner
    lease: Lease
    services: Services
    settings: SupervisorSettings
    master_pid: int
    demand: Demand | None = None  # if the broker is outside Redis
    periodic_jobs: Duty | None = None  # for the sidecar to start

    @property
    def threaded(self) -> bool:
        return self.settings.pool != "prefork"

    def worker_name(self, pid: int) -> str:
        return f"watchbill-{self.lease.id}-{pid}"

    def title(self, doing: str) -> None:
        setproctitle(f"watchbill: {self.supervisor}: {doing}")

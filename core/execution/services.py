"""What a process that runs one connection's jobs needs, whichever kind of worker it is."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from watchbill.core.config.jobs import RetrySettings
from watchbill.core.fleet.roster import this_host
from watchbill.core.job import JobRun, SlowCalls
from watchbill.core.ledger import Holds
from watchbill.core.masking.arguments import Job
from watchbill.core.masking.summary import summary
from watchbill.core.metrics import Recorder
from watchbill.core.policies.guards import Guards
from watchbill.core.policies.policy import Policies
from watchbill.core.process.shared_flag import SharedFlag
from watchbill.core.project import Project
from watchbill.core.redis.outage import Failover

# Times a job's outgoing calls, and reports the slow ones as (host, path, seconds).
CallWatcher = Callable[[Callable[[str, str, float], None]], AbstractContextManager[object]]


class Services:
    """Opens no connection until one is used."""

    def __init__(
        self,
        project: Project,
        connection: str,
        defaults: RetrySettings | None = None,
        watching: CallWatcher | None = None,
    ) -> None:
        self.project, self.connection, self.watching = project, connection, watching
        self.host = this_host()
        self.ledger = project.ledger(connection)
        self.failed = project.failed(connection)
        self.failover = Failover(self.ledger.redis)
        self.policies = Policies(project.config, defaults)
        settings = project.config.connections.get(connection)
        self.functions: Mapping[str, Job] = {}  # the application's jobs by name, where they can be listed
        self.lease = settings.lease if settings else 10
        # Set by a worker that meets a job with `fair_by`, or a limit that is full. Its pool then starts a sorter.
        self.sorting_needed = SharedFlag()

    @cached_property
    def guards(self) -> Guards:
        return Guards(self.project.store, self.project.config)

    @cached_property
    def recorder(self) -> Recorder:
        return Recorder(self.project.store, self.project.config)

    def arguments(self, job: str, payload: Mapping[str, Any], func: Job | None) -> str:
        """As the history keeps them."""
        config = self.project.config
        if config.history.max_mb == 0 or config.dashboard.hide_arguments:
            return ""
        return summary(self.policies.masker, job, payload, func)

    def waiting_at(self, gate: str) -> int:
        return Holds(self.ledger).counts_at([gate])[gate]

    def count(self, run: JobRun, slow_calls: SlowCalls = ()) -> None:
        """Add an attempt to the metrics that the recorder sends next."""
        self.recorder.add(run)
        for call in slow_calls:
            self.recorder.add_slow_call(run.connection, run.queue, run.job, *call)

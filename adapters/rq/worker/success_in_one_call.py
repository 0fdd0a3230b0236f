"""Recording an RQ job's success in the call that ends its claim.

RQ watches the job's dependents, reads them, and then writes: three round trips, and ours would be a fourth. Most jobs
have no dependents, so RQ's own code runs against a pipeline that says so, and the ledger checks it as it writes.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from redis import WatchError

from watchbill.core.redis.full_redis import (
    SMALL,
    ForcingPipeline,
    ForcingRedis,
    refuses_writes,
    size_of,
    stream_entries,
)
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob


class OneCallPipeline(ForcingPipeline):
    def __init__(self, client: ForcingRedis, handle: SupervisedJob, job: Any) -> None:
        super().__init__(client)
        self.handle, self.dependents, self.in_one_call = handle, job.dependents_key, True

    def immediate_execute_command(self, *args: Any, **options: Any) -> Any:
        if self.in_one_call and args == ("WATCH", self.dependents):
            self.watching = True
            return True
        if self.in_one_call and args == ("SMEMBERS", self.dependents):
            return set()
        if self.in_one_call:
            self._give_up()
        return super().immediate_execute_command(*args, **options)

    def execute(self, *args: Any, **options: Any) -> Any:
        if not self.in_one_call:
            return super().execute(*args, **options)
        commands, self.watching = [words for words, _ in self.command_stack], False
        # The ledger writes even to a full Redis, so there a large result takes the way that bounds it.
        too_large = size_of(stream_entries(commands)) > SMALL and refuses_writes(
            self.handle.redis, self.handle.taken_key
        )
        if too_large or not self.handle.finish_with(commands, unless=self.dependents):
            self._give_up()
        self.in_one_call = False
        self.reset()
        return []

    def _give_up(self) -> None:
        """RQ answers a WatchError by starting again, this time for real."""
        self.in_one_call = self.watching = False
        self.reset()
        raise WatchError


def skip_persist(job: Any) -> Callable[[], Any]:
    """RQ's own `perform`. In RQ 2 it begins by repeating a write of the ledger's, which could fail the job."""
    perform: Callable[[], Any] = job.perform
    if "persist" not in perform.__code__.co_names:
        return perform

    def without_it() -> Any:
        real = job.connection
        job.connection = SimpleNamespace(persist=lambda key: setattr(job, "connection", real))
        return perform()

    return without_it


def is_plain(job: Any) -> bool:
    """Whether RQ has nothing more to do for the job once its result is written."""
    extras = ("repeats_left", "has_rate_limit", "webhooks")
    return job.result_ttl != 0 and not any(getattr(job, name, None) for name in extras)

"""Recording an RQ job's success in the call that ends its claim.

RQ watches the job's dependents, reads them, and then writes: three round trips, and ours would be a fourth. Most jobs
have no dependents, so RQ's own code runs against a pipeline that says so, and the ledger checks it as it writes.
"""

from typing import Any

from redis import WatchError
from redis.client import Pipeline

from watchbill.core.supervisor.ticket import Ticket


class _Hopeful(Pipeline):
    ticket: Ticket
    dependents: str
    hoping = True

    def immediate_execute_command(self, *args: Any, **options: Any) -> Any:
        if self.hoping and args == ("WATCH", self.dependents):
            self.watching = True
            return True
        if self.hoping and args == ("SMEMBERS", self.dependents):
            return set()
        if self.hoping:
            self._give_up()
        return super().immediate_execute_command(*args, **options)

    def execute(self, *args: Any, **options: Any) -> Any:
        if not self.hoping:
            return super().execute(*args, **options)
        commands, self.watching = [words for words, _ in self.command_stack], False
        if not self.ticket.finish_with(commands, unless=self.dependents):
            self._give_up()
        self.hoping = False
        self.reset()
        return []

    def _give_up(self) -> None:
        """RQ answers a WatchError by starting again, this time for real."""
        self.hoping = self.watching = False
        self.reset()
        raise WatchError


def hopeful_pipeline(redis: Any, ticket: Ticket, job: Any) -> Any:
    pipeline = _Hopeful(redis.connection_pool, redis.response_callbacks, True, None)
    pipeline.ticket, pipeline.dependents = ticket, job.dependents_key
    return pipeline


def is_plain(job: Any) -> bool:
    """Whether RQ has nothing more to do for the job once its result is written."""
    extras = ("repeats_left", "has_rate_limit", "webhooks")
    return job.result_ttl != 0 and not any(getattr(job, name, None) for name in extras)

"""What `watchbill.metrics()` returns: the recorded metrics, and the wait as it is now."""

from watchbill.core.errors import UnreachableError
from watchbill.core.metrics import Metrics
from watchbill.core.waits.sampler import read_status


class LiveMetrics(Metrics):
    def wait_for_queue(self, queue: str, *, connection: str | None = None) -> float | None:
        """The age in seconds of the oldest job that is due, read from the broker now."""
        status = read_status(self._project)
        connection = self._connection_of(queue, connection)
        if connection in status.unreachable:
            raise UnreachableError(status.unreachable[connection])
        return next((row.wait_s for row in status.queues if (row.connection, row.queue) == (connection, queue)), 0.0)

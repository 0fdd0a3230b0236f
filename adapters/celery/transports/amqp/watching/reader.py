"""Reading Celery's queues on RabbitMQ. No message is taken: a quorum queue deletes one that is put back too often."""

import time
import zlib
from collections.abc import Iterable

from redis import Redis

from watchbill.adapters.celery.messages import describe
from watchbill.adapters.celery.transports.amqp.management import LAG, Listed, is_for_jobs
from watchbill.adapters.celery.transports.amqp.transport import AmqpTransport
from watchbill.adapters.celery.transports.amqp.watching.depths import Depth, Depths
from watchbill.adapters.celery.transports.amqp.watching.stock_workers import StockWorkers, Worker
from watchbill.adapters.celery.transports.redis.excerpts import from_list, next_in_list
from watchbill.core.errors import UnreachableError
from watchbill.core.ledger import Summary
from watchbill.core.metrics.cells import MAX_QUEUES
from watchbill.core.waits.counts import Departures, DepthSeries, follow_depth
from watchbill.core.waits.marks import Mark, Since
from watchbill.core.waits.reader import ConnectionMemory, Look, QueueMemory, Reading, Stored

_LIST_EVERY, _LIST_AFTER_FAILURE = 2, 15
_ALWAYS_DECLARED = 50  # with more queues, those that the management API shows to be empty are taken to be so
_SERIES_S = {False: 0.2, True: 1.0}  # by whether the sample is thorough
_TAKEN_REMEMBERED, _ROUTES_REMEMBERED = 200, 500
_BY_SUPERVISORS, _BY_MANAGEMENT = 0, 1  # sources of Departures; a digest stands for stock workers
_UNCOUNTED = "its workers do not say what they have taken. Set management_url, or let them answer `celery inspect`"


class AmqpReader:
    def __init__(self, transport: AmqpTransport, redis: Redis, namespace: str) -> None:
        self._transport, self._redis = transport, redis
        self._depths = Depths(transport.address)
        self._stock = StockWorkers(transport)
        self._found: dict[str, Depth] = {}
        self._listed: dict[str, Listed] | None = None
        self._alarms: list[str] = []
        self._management_error: str | None = None
        self._routes: dict[str, list[str]] = {}
        self._began = self._list_at = 0.0

    def discover(self, memory: ConnectionMemory, known: set[str], thorough: bool) -> set[str]:
        """AMQP cannot list queues. Those of `known` that exist, and those that the API or a worker names."""
        self._began = time.monotonic()
        self._ask_management(thorough)
        names = {*known, *(self._transport.queues or ["celery"])} - {""}
        names |= {name for name, listed in (self._listed or {}).items() if listed.for_jobs}
        self._found = self._read_depths(sorted(names, key=lambda name: (name not in known, name))[: 2 * MAX_QUEUES])
        consumers = {queue: depth.consumers for queue, depth in self._found.items()}
        self._stock.ask(consumers, explore=self._listed is None, at_once=thorough)
        if served := {queue for worker in self._stock.workers for queue in worker.queues if is_for_jobs(queue)}:
            self._depths.expect(served)
            self._found |= self._read_depths(queue for queue in served if not self._found.get(queue, Depth()).exists)
        self._routes = _learn_routes(memory.routes, self._stock.workers)
        return {queue for queue, depth in self._found.items() if depth.exists}

    def read(self, look: Look) -> dict[str, Reading]:
        self._found |= self._read_depths(look.memories.keys() - self._found.keys())
        counted = {queue: self._departures(queue, look.summaries[queue]) for queue in look.memories}
        uncounted = [queue for queue, totals in counted.items() if totals is None and self._found[queue].ready]
        series = self._depths.series(uncounted, _SERIES_S[look.thorough])
        now = look.now + time.monotonic() - self._began
        look.alarm = self._alarm()
        look.warnings += self._warnings(bool(look.memories))
        return {
            queue: self._reading(queue, look, counted[queue] or series.get(queue) or DepthSeries([0], 0), now)
            for queue in look.memories
        }

    def has_unseen_workers(self) -> bool:
        return any(self._stock.serving(queue, depth.consumers) is None for queue, depth in self._found.items())

    def waiting(self, queue: str, offset: int, limit: int) -> list[Stored]:
        """Only those in the inbox: the rest could be read only by taking them."""
        [inbox] = self._transport.lists(queue)
        return [one.stored(one.text) for one in next_in_list(self._redis, inbox, offset, limit)]

    def _ask_management(self, thorough: bool) -> None:
        management, began = self._transport.management, time.monotonic()
        if management is None or (began < self._list_at and not (thorough and self._listed is not None)):
            return
        try:
            self._listed, self._alarms, self._management_error = management.queues(), management.alarms(), None
        except UnreachableError as error:
            self._listed, self._alarms, self._management_error = None, [], str(error)
            self._list_at = time.monotonic() + _LIST_AFTER_FAILURE
        else:
            self._list_at = began + max(_LIST_EVERY, 10 * (time.monotonic() - began))
            self._depths.expect(self._listed)

    def _read_depths(self, queues: Iterable[str]) -> dict[str, Depth]:
        names, known = list(queues), dict[str, Depth]()
        for name in names if self._listed is not None else ():
            if (listed := (self._listed or {}).get(name)) is None:
                known[name] = Depth()
            elif len(names) > _ALWAYS_DECLARED and listed.messages == 0 and not self._found.get(name, Depth()).ready:
                known[name] = Depth(0, listed.consumers or 0, exists=True)
        return known | self._depths.read(name for name in names if name not in known)

    def _alarm(self) -> str | None:
        if self._alarms:
            return f"RabbitMQ is short of {', '.join(self._alarms)}"
        return "RabbitMQ is short of memory or disk" if self._stock.blocked else None

    def _warnings(self, any_queue: bool) -> Iterable[str]:
        if self._management_error:
            yield f"{self._management_error} Only the queues that the app, the config or a worker names are watched."
        elif not any_queue and self._listed is None:
            yield "No queue was found. Without management_url, name them in the connection's `queues`."
        if self._stock.refusal:
            yield f"{self._stock.refusal}, so jobs that workers have prefetched are not seen."

    def _departures(self, queue: str, summary: Summary) -> Departures | None:
        """The best count that there is of the jobs that have left the queue."""
        consumers, listed = self._found[queue].consumers, (self._listed or {}).get(queue)
        workers, by_workers = self._stock.serving(queue, consumers), None
        if workers:
            lag = self._age_of_answers(queue)
            by_workers = _started_by(workers, queue, self._routes, summary.pulled)._replace(lag=lag)
            if by_workers.least == by_workers.most:
                return by_workers
        if listed and not (summary.served and workers == []):
            return Departures(_BY_MANAGEMENT, listed.delivered, listed.delivered, LAG if consumers else 0)
        if not by_workers and (summary.served or not consumers):
            return Departures(_BY_SUPERVISORS, summary.pulled, summary.pulled)
        return by_workers

    def _reading(self, queue: str, look: Look, evidence: Departures | DepthSeries, now: float) -> Reading:
        depth, summary, memory = self._found[queue], look.summaries[queue], look.memories[queue]
        reading, listed = Reading(look.now, error=depth.error), (self._listed or {}).get(queue)
        if depth.error:
            return reading
        workers = self._stock.serving(queue, depth.consumers)
        reading.at_broker = evidence.depths[-1] if isinstance(evidence, DepthSeries) else depth.ready
        reading.consumers, reading.prefetched = depth.consumers, listed.unacked if listed else None
        reading.stock_seen = bool(workers) or (workers is None and not summary.served)
        # Unless they have said so, any of what consumers hold may be waiting.
        reading.partial = workers is None and reading.stock_seen and (listed is None or listed.unacked != 0)
        reading.holds_unseen = True
        prefetched = self._add_workers(reading, queue, workers, memory, now)
        reading.level = reading.depth = reading.at_broker + summary.listed + prefetched
        follow_depth(reading, memory, evidence, now, look.last_seen(queue))
        filled = Mark(0, memory.counters.get("filled_after_at"), now)
        if summary.listed:
            self._add_inbox_stamp(reading, queue, filled)
        elif listed and listed.head_stamp:
            self._add_head_stamp(reading, listed, filled)
        if memory.taken:
            reading.waits_since(Since(min(memory.taken.values()).at + self._age_of_answers(queue), exact=False))
        reading.doubt = _UNCOUNTED
        return reading

    def _age_of_answers(self, queue: str) -> float:
        return time.monotonic() - min(worker.asked_at for worker in self._stock.workers if queue in worker.queues)

    def _add_workers(
        self, reading: Reading, queue: str, workers: list[Worker] | None, memory: QueueMemory, now: float
    ) -> int:
        """Returns how many of the queue's jobs wait inside stock workers."""
        answered = [worker for worker in self._stock.workers if queue in worker.queues]
        waiting = {job.id for worker in answered for job in worker.waiting if job.queue == queue}
        since = {id: memory.taken.get(id) or Since(round(now, 3), exact=False) for id in waiting}
        memory.taken = dict(sorted(since.items(), key=lambda pair: pair[::-1])[:_TAKEN_REMEMBERED])
        if workers is not None:
            running = [job for worker in workers for job in worker.running]
            starts = [job.started_at or now for job in running if job.queue == queue]
            reading.stock_processes, reading.prefetched = sum(worker.processes for worker in workers), len(waiting)
            reading.running, reading.busy_elsewhere = len(starts), len(running) - len(starts)
            reading.running_since = min(starts, default=None)
        return len(waiting)

    def _add_inbox_stamp(self, reading: Reading, queue: str, filled: Mark) -> None:
        """A supervisor keeps each queue's next job in the inbox, so its stamp is the true wait."""
        for head in map(describe, from_list(self._redis, self._transport.lists(queue)[0], "right", 0, 1)):
            if head.due and head.due > filled.seen:
                _not_due(reading)
            elif (since := filled.since(max(head.enqueued_at or 0, head.due or 0) or None)).exact and head.enqueued_at:
                reading.oldest, reading.at_most = since, None

    def _add_head_stamp(self, reading: Reading, listed: Listed, filled: Mark) -> None:
        """The stamp is in whole seconds, some seconds old, and may be of a job that runs or has a countdown."""
        stamp, late = (listed.head_stamp or 0) + 1, self._transport.acks_late or self._transport.acks_otherwise
        if listed.unacked and late:
            return
        if stamp > filled.seen + 2:
            if not listed.unacked:
                _not_due(reading)
        elif not reading.depth:
            if reading.partial:
                reading.at_most = filled.seen - stamp - LAG
        elif (since := filled.since(stamp)).exact:
            if reading.consumers or listed.unacked or listed.by_priority:
                reading.waits_since(Since(min(filled.seen, since.at + LAG), exact=False))
            else:
                reading.oldest = Since(min(since.at, (reading.oldest or since).at), exact=True)


def _not_due(reading: Reading) -> None:
    """The job at the head is a countdown."""
    if reading.depth:
        reading.depth -= 1
        reading.held_by["countdown"] += 1
    if not reading.depth:
        reading.oldest = reading.at_most = None


def _learn_routes(routes: dict[str, list[str]], workers: list[Worker]) -> dict[str, list[str]]:
    """Workers count their jobs by class and not by queue, so remember in which queues each class has been seen."""
    for job in (job for worker in workers if len(worker.queues) > 1 for job in (*worker.waiting, *worker.running)):
        if job.queue not in routes.get(job.name, ()) and sum(map(len, routes.values())) < _ROUTES_REMEMBERED:
            routes.setdefault(job.name, []).append(job.queue)
    return routes


def _started_by(workers: list[Worker], queue: str, routes: dict[str, list[str]], pulled: int) -> Departures:
    """A class that may have come from several queues counts in full for the most, and by its share for the least."""
    least, most, basis = float(pulled), pulled, list[object]()
    for worker in sorted(workers, key=lambda worker: worker.name):
        basis.append((worker.name, worker.pid, sorted(worker.queues)))
        for name, started in sorted(worker.started.items()):
            sources = [each for each in routes.get(name, ()) if each in worker.queues] or list(worker.queues)
            if len(sources) < len(worker.queues):
                basis.append((name, sources))
            if queue in sources:
                least, most = least + started / len(sources), most + started
    return Departures(2 + zlib.crc32(repr(basis).encode(errors="replace")), least, most)

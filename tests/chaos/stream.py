"""The jobs, sent through each framework's own producer."""

import contextlib
import time
from datetime import UTC, datetime

from kombu import Producer
from rq import Retry

from chaos.audit import Sent

KINDS = {"once": 46, "repeatable": 30, "late": 10, "countdown": 8, "retrying": 3, "followed": 3}
FUNCTIONS = {"countdown": "once", "followed": "repeatable"}


class Stream:
    def __init__(self, site, random, long_seconds, rabbit=None):
        self._rabbit, self._options = rabbit, {}
        self._site, self._random, self._long_seconds = site, random, long_seconds
        self._app = site.celery() if site.framework == "celery" else None
        self._queues = {name: site.queue(name) for name in ("q", "side")}
        self.sent = {}

    def send(self, count):
        """No server's fault overlaps this, so each job is known to have been queued exactly once."""
        with self._confirmed(count) if self._rabbit else contextlib.nullcontext():
            self._send(count)

    @contextlib.contextmanager
    def _confirmed(self, count):
        """Until RabbitMQ confirms a message, a kill may lose it. The hosts have declared the queues."""
        with self._rabbit.connect() as connection:
            channel, waiting = connection.channel(), set(range(1, count + 1))
            channel.confirm_select()
            channel.events["basic_ack"].add(
                lambda number, earlier: waiting.difference_update(range(1 if earlier else number, number + 1))
            )
            self._options = {"producer": Producer(channel), "declare": [], "retry": False}
            yield
            while waiting:
                connection.drain_events(timeout=60)

    def _send(self, count):
        random = self._random
        kinds = random.choices(list(KINDS), list(KINDS.values()), k=count)
        # Empty jobs of one class in a row are claimed and started in a way of their own.
        alike, run_of = count - count // 3, random.choice(["once", "repeatable", "late"])
        kinds[alike:] = [run_of] * (count - alike)
        for index, kind in enumerate(kinds):
            # A few jobs last long enough to be hit, and some outlast the lease.
            short = 0 if index >= alike else random.choice([0, 0, 0, 0.02])
            seconds = random.uniform(0, self._long_seconds) if index % 100 == 0 else short
            tag, function = f"{kind}-{len(self.sent)}", FUNCTIONS.get(kind, kind)
            delay, now = random.uniform(1, 5) if kind == "countdown" else None, time.monotonic()
            # Celery's autoretry_for covers exceptions only; RQ's Retry also covers a crash.
            repeatable = function != "once" and not (self._app and function == "retrying")
            self.sent[tag] = Sent(repeatable, due=delay and now + delay, at=now)
            follower = f"follower-{len(self.sent)}" if kind == "followed" else None
            if follower:
                self.sent[follower] = Sent(repeatable=False, after=tag)
            queue, eta = random.choice(["q", "q", "side"]), delay and datetime.fromtimestamp(time.time() + delay, UTC)
            args = tag, seconds, "large" if index % 3 else len(self.sent) % 50
            (self._to_celery if self._app else self._to_rq)(function, tag, args, queue, eta, follower)

    def reconnect(self):
        """Celery's own producer does not follow a failover."""
        if self._app:
            self._app.close()
            self._app = self._site.celery()

    def _to_celery(self, function, tag, args, queue, eta, follower):
        chain = follower and [self._app.signature("work.once", (follower, 0), immutable=True, queue=queue)]
        if chain:
            chain[0].set(task_id=follower)
        options = {"task_id": tag, "queue": queue, "eta": eta, "chain": chain, "ignore_result": True}
        self._app.send_task(f"work.{function}", args, **options, **self._options)

    def _to_rq(self, function, tag, args, queue, eta, follower):
        target = self._queues[queue]
        options = {"job_id": tag, "retry": Retry(2, [0, 1]) if function != "once" else None, "result_ttl": 20}
        if eta:
            target.enqueue_at(eta, f"work.{function}", *args, **options)
        else:
            target.enqueue(f"work.{function}", *args, **options)
        if follower:
            target.enqueue("work.once", follower, 0, job_id=follower, depends_on=tag, result_ttl=20)

    def close(self):
        if self._app:
            self._app.close()

"""What a pool's companion does for RQ's own tools: `rq info`, dashboards, stop-job, and the registries' upkeep."""

import contextlib
import json
import logging
import os
import signal
import socket
import sys
import threading
import time
from typing import Any

import rq
from redis import RedisError
from rq.utils import now, utcformat

from watchbill.adapters.rq.scheduler import Scheduler
from watchbill.core.ledger import Ledger
from watchbill.core.supervisor.companion import Link

log = logging.getLogger("watchbill.pool")

HEARTBEAT = 20
WORKER_TTL = 60


class FrontDesk:
    def __init__(self, worker: Any, ledger: Ledger, link: Link) -> None:
        self._worker, self._ledger, self._link = worker, ledger, link
        self._redis, self._prefix = ledger.redis, f"{ledger.broker.key_prefix}:"
        self._registered: set[int] = set()
        self._beat_at = 0.0

    def serve(self) -> None:
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        for work in (Scheduler(self._ledger, self._worker.queues).run, self._listen, self._maintain):
            threading.Thread(target=work, args=[stop], daemon=True).start()
        try:
            while True:
                self._register(set(self._link.roster().workers))
                time.sleep(1)
        finally:
            stop.set()
            self._register(set())

    def _register(self, pids: set[int]) -> None:
        """Each of the pool's workers appears as one of RQ's."""
        renewing = time.monotonic() - self._beat_at > HEARTBEAT
        if pids == self._registered and not renewing:
            return
        queues = self._worker.queue_names()
        sets = [f"{self._prefix}workers", *(f"{self._prefix}workers:{queue}" for queue in queues)]
        shared = {"queues": ",".join(queues), "hostname": socket.gethostname(), "version": rq.VERSION}
        shared["watchbill_supervisor"] = "1"  # so that it is not counted again as a stock worker
        try:
            with self._redis.pipeline(transaction=False) as pipe:
                for pid in pids | self._registered:
                    key = f"{self._prefix}worker:{self._link.worker_name(pid)}"
                    if pid in pids:
                        pipe.hset(
                            key,
                            mapping={
                                **shared,
                                "pid": pid,
                                "python_version": sys.version,
                                "last_heartbeat": utcformat(now()),
                            },
                        )
                        pipe.hsetnx(key, "birth", utcformat(now())).hsetnx(key, "state", "idle").expire(key, WORKER_TTL)
                    else:
                        pipe.delete(key, f"{key}:executions")
                    for name in sets:
                        (pipe.sadd if pid in pids else pipe.srem)(name, key)
                pipe.sadd(f"{self._prefix}queues", *(queue.key for queue in self._worker.queues)).execute()
        except RedisError as error:
            log.debug("Cannot register RQ workers: %s", error)
        else:
            self._registered, self._beat_at = pids, time.monotonic()

    def _listen(self, stop: threading.Event) -> None:
        channel = f"{self._prefix}pubsub:{self._link.worker_name(0).removesuffix('0')}"
        while not stop.is_set():
            try:
                with self._redis.pubsub(ignore_subscribe_messages=True) as commands:
                    commands.psubscribe(f"{channel}*")
                    while not stop.is_set():
                        if message := commands.get_message(timeout=30):
                            self._obey(message["channel"].decode().removeprefix(channel), message["data"])
            except RedisError:
                stop.wait(1)

    def _obey(self, pid: str, text: bytes) -> None:
        try:
            order = dict(json.loads(text))
        except (ValueError, TypeError):
            return
        roster = self._link.roster()
        if order.get("command") == "shutdown" and pid in map(str, roster.workers):
            # It finishes its job and exits, and the pool replaces it.
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGTERM)
        for claim, worker in roster.jobs:
            stopped = order.get("command") in ("stop-job", "stop-execution") and order.get("job_id") == claim.info.id
            if str(worker) == pid and (stopped or order.get("command") == "kill-horse"):
                self._link.stop_job(claim.token, signal.SIGKILL)

    def _maintain(self, stop: threading.Event) -> None:
        """As every RQ worker does: expire old registry entries, and deal with what dead stock workers left."""
        while not stop.is_set():
            try:
                self._worker.run_maintenance_tasks()
            except Exception as error:
                log.warning("RQ's maintenance failed (%s)", type(error).__name__)
            stop.wait(self._worker.maintenance_interval)

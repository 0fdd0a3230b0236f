"""What a pool's sidecar does for RQ's own tools: `rq info`, dashboards, stop-job, and the registries' upkeep."""

import contextlib
import json
import logging
import os
import signal
import sys
import threading
import time
from typing import Any

from redis import RedisError

from watchbill.adapters.rq.queues.scheduler import Scheduler
from watchbill.adapters.rq.worker.registration import Registration
from watchbill.core.ledger import Ledger
from watchbill.core.redis.outage import cause
from watchbill.core.supervisor.pool.sidecar import Link

log = logging.getLogger("watchbill.pool")


class RemoteControl:
    def __init__(self, worker: Any, ledger: Ledger, link: Link) -> None:
        self._worker, self._ledger, self._link = worker, ledger, link
        self._redis = ledger.redis
        self._registration = Registration(worker, ledger.redis, link.worker_name)

    def serve(self) -> None:
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        for work in (
            Scheduler(self._ledger, self._worker.queues, self._worker.overrides).run,
            self._listen,
            self._maintain,
        ):
            threading.Thread(target=work, args=[stop], daemon=True).start()
        try:
            while True:
                self._registration.update(set(self._link.roster().workers))
                time.sleep(1)
        finally:
            stop.set()
            self._registration.update(set(), last=True)

    def _listen(self, stop: threading.Event) -> None:
        channel = self._worker.keys("commands", self._link.worker_name(0).removesuffix("0"))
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
            except RedisError as error:
                log.debug("RQ's maintenance waits for Redis (%s)", cause(error))
                stop.wait(10)
                continue
            except Exception as error:
                log.warning("RQ's maintenance failed (%s)", type(error).__name__)
            stop.wait(self._worker.maintenance_interval)

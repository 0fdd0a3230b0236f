"""What a pool's sidecar does for RQ's own tools: `rq info`, dashboards, stop-job, and the registries' upkeep."""

import contextlib
import json
import os
import signal
import sys
import time
from typing import Any

from watchbill.adapters.rq.worker.registration import Registration
from watchbill.adapters.rq.worker.scheduler import Scheduler
from watchbill.core.ledger import Ledger
from watchbill.core.process.loop import Loop, until_second
from watchbill.core.supervisor.link import Link


class RemoteControl:
    def __init__(self, worker: Any, ledger: Ledger, link: Link) -> None:
        self._worker, self._ledger, self._link = worker, ledger, link
        self._registration = Registration(worker, ledger.redis, link.worker_name)

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        worker = self._worker
        loops = [
            Scheduler(self._ledger, worker.queues, worker.overrides).start(),
            Loop("Listening for RQ's commands", self._listen).start(),
            Loop(
                "RQ's maintenance",
                self._maintain,
                after_outage=10,
                after_error=worker.maintenance_interval,
                log_traceback=False,
            ).start(),
        ]
        try:
            while True:
                self._registration.update(set(self._link.roster().workers))
                time.sleep(until_second(1))
        finally:
            for loop in loops:
                loop.stop()
            self._registration.update(set(), last=True)

    def _listen(self) -> float:
        """Until Redis goes away, or the sidecar exits."""
        channel = self._worker.keys("commands", self._link.worker_name(0).removesuffix("0"))
        with self._ledger.redis.pubsub(ignore_subscribe_messages=True) as commands:
            commands.psubscribe(f"{channel}*")
            while True:
                if message := commands.get_message(timeout=30):
                    self._obey(message["channel"].decode().removeprefix(channel), message["data"])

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

    def _maintain(self) -> float:
        """As every RQ worker does: expire old registry entries, and deal with what dead stock workers left."""
        self._worker.run_maintenance_tasks()
        return float(self._worker.maintenance_interval)

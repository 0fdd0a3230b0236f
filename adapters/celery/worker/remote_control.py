"""Celery's remote control, answered for a pool by its sidecar.

Before each command the node's picture of running tasks is rebuilt from the pool's, so that Celery's own commands work.
"""

import contextlib
import logging
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from celery.worker import state
from celery.worker.control import Panel, nok, ok
from redis import RedisError

from watchbill.adapters.celery.attempt.revoking import learn_from_neighbours, remember_revocations
from watchbill.adapters.celery.worker.inline import Inline
from watchbill.adapters.celery.worker.scheduled import Scheduled
from watchbill.core.ledger import Holds
from watchbill.core.supervisor.link import Link

log = logging.getLogger("watchbill.pool")

_NEED_NO_TASKS = {"ping", "heartbeat", "enable_events", "disable_events", "registered", "conf", "active_queues"}
REFUSED_COMMANDS = {
    "`watchbill scale`": ("pool_grow", "pool_shrink", "autoscale"),
    "`watchbill reload`": ("pool_restart", "add_consumer"),
    "`watchbill pause`": ("cancel_consumer",),
}


def _refuse(command: str, advice: str, panel: Any, **_: Any) -> Any:
    """Logged too, since most callers ask for no reply."""
    log.warning("Refused Celery's %s command; use %s", command, advice)
    return nok(f"Watchbill runs this worker; use {advice}")


class Switches(NamedTuple):
    """What remote control can change, and workers must know."""

    events: bool
    limits: dict[str, tuple[Any, Any, Any]]  # task name to rate_limit, time_limit and soft_time_limit
    revoked_stamps: dict[str, Any]


class Control:
    def __init__(self, node: Any, inline: Inline, link: Link, holds: Holds, queues: tuple[str, ...]) -> None:
        self._node, self._inline, self._link, self._holds, self._queues = node, inline, link, holds, queues
        self._requests: dict[str, Any] = {}  # by token; Celery's own sets hold them weakly
        self._switches: Switches | None = None

    def serve(self) -> None:
        for advice, names in REFUSED_COMMANDS.items():
            for name in names:
                Panel.data[name] = partial(_refuse, name, advice)
        Panel.data["shutdown"] = self._shutdown
        scheduled = Scheduled(self._inline, self._holds, self._queues)
        Panel.data["scheduled"] = Panel.data["dump_schedule"] = scheduled.listing
        Panel.data["query_task"] = partial(scheduled.query, Panel.data["query_task"])
        for name, stock in list(Panel.data.items()):
            Panel.data[name] = partial(self._answer, name, stock)
        # Outermost, so that a job which starts meanwhile is either seen running or sees its revocation.
        remember_revocations(self._holds)
        if not self._holds.ledger.broker:
            self._node.timer.call_repeatedly(60, self._restore_unacknowledged)
        self._node.timer.call_repeatedly(2, self._count)
        self._node.set_process_status = lambda _: None  # or Celery renames the process
        self._node.consumer.on_listening = self._listening
        self._node.start()

    def _listening(self) -> None:
        if self._node.mingles:  # again, for what was revoked while nobody here listened
            learn_from_neighbours(self._node.app, self._node.hostname, self._holds)

    def _answer(self, name: str, stock: Any, panel: Any, **arguments: Any) -> Any:
        if name not in _NEED_NO_TASKS:
            self._see_running()
        answer = stock(panel, **arguments)
        if name not in Panel.meta or Panel.meta[name].type == "control":
            self._pass_on_switches()
        return answer

    def _count(self) -> None:
        """Heartbeats carry these figures to Flower."""
        if "task" in getattr(self._node.consumer.event_dispatcher, "groups", ()):
            self._see_running()

    def _see_running(self) -> None:
        roster, known, self._requests = self._link.roster(), self._requests, {}
        if self._inline.event_dispatcher is not self._node.consumer.event_dispatcher:
            self._inline.event_dispatcher, known = self._node.consumer.event_dispatcher, {}
        for claim, pid in roster.jobs:
            with contextlib.suppress(Exception):  # its worker fails a message that cannot be decoded
                request = known.get(claim.token) or self._inline.request(self._inline.open(claim.item))
                request.worker_pid, request.time_start = pid, claim.at
                request.acknowledged = not request.task.acks_late
                request.terminate = partial(self._terminate, claim.token, request)
                self._requests[claim.token] = request
        for collection in (state.requests, state.reserved_requests, state.active_requests, state.total_count):
            collection.clear()
        state.requests.update({request.id: request for request in self._requests.values()})
        state.reserved_requests.update(self._requests.values())
        state.active_requests.update(self._requests.values())
        state.total_count.update(roster.totals)
        state.all_total_count[0] = sum(roster.totals.values())
        self._node.pool.pids = roster.workers

    def _terminate(self, token: str, request: Any, pool: Any, signal: Any = None) -> None:
        """By its token, since the jobs of a threaded worker share a pid."""
        through_pool = SimpleNamespace(terminate_job=lambda pid, number: self._link.stop_job(token, int(number)))
        type(request).terminate(request, through_pool, signal)

    def _pass_on_switches(self) -> None:
        tasks, dispatcher = self._node.app.tasks, self._node.consumer.event_dispatcher
        changed = {
            name: (task.rate_limit, task.time_limit, task.soft_time_limit)
            for name, task in tasks.items()
            if vars(task).keys() & {"rate_limit", "time_limit", "soft_time_limit"}
        }
        events = bool(dispatcher and dispatcher.enabled and (not dispatcher.groups or "task" in dispatcher.groups))
        switches = Switches(events, changed, {name: list(values) for name, values in state.revoked_stamps.items()})
        if switches != self._switches:
            self._switches = switches
            self._link.pass_on(switches)

    def _shutdown(self, panel: Any, **_: Any) -> Any:
        self._link.quit()
        return ok("shutting down")

    def _restore_unacknowledged(self) -> None:
        """Like any Celery worker, put back what dead stock workers left unacknowledged past the visibility timeout."""
        if consumer := self._node.consumer.task_consumer:
            with contextlib.suppress(RedisError):
                consumer.channel.qos.restore_visible(num=consumer.channel.unacked_restore_limit, interval=1)

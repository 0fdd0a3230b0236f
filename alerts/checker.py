"""The checker that `run` and `watch` keep going. Every host has one; only the leader samples and checks."""

import logging
import math
import threading
import time
from collections import deque
from datetime import UTC
from functools import partial

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger
from redis import RedisError

from watchbill.alerts.alert import STORE
from watchbill.alerts.book import Book, Outbox
from watchbill.alerts.check import check
from watchbill.alerts.delivery.courier import Courier
from watchbill.alerts.delivery.heartbeat import Heartbeat
from watchbill.alerts.detect.waits import breached, headroom
from watchbill.alerts.loop import Loop
from watchbill.alerts.mutes import Mutes
from watchbill.alerts.outage import Outage
from watchbill.alerts.routes import Routes
from watchbill.alerts.standing import Standing
from watchbill.alerts.words import error_line
from watchbill.core.fleet import SupervisorState
from watchbill.core.project import Project
from watchbill.core.status import Status
from watchbill.core.waits import Sampler

log = logging.getLogger("watchbill.alerts")

TICK = 1.0
MAX_REST = 5
OUTBOX_POLL = 5  # for letters that another process queued and left
WEDGED_AFTER = 120  # a leader that has finished no sample for this long makes way


class Checker:
    def __init__(self, project: Project) -> None:
        self.status: Status | None = None  # the latest sample, while this checker leads
        self._project, self._settings = project, project.config.alerts
        self._routes = Routes(self._settings)
        self._sampler, self._book = Sampler(project), Book(project.store)
        self._outage = Outage(project, self._routes)
        self._standing = Standing(project.store, self._outage)
        self._sample_times = deque([0.0], maxlen=3)
        self._sampled_at = time.monotonic()
        self._due = threading.Event()
        self._next_at = math.inf
        self._checked_troubles: set[object] = set()

        self._electing = Loop("election", self._stand)
        self._sampling = Loop("checker", self._sample)
        couriers = [Courier(destination, project) for destination in self._routes.destinations.values()]
        self._couriers = [Loop("courier", partial(self._deliver, courier)) for courier in couriers]
        url = self._settings.heartbeat_url
        self._heartbeats = [Loop("heartbeat", Heartbeat(url).beat, first_rest=None)] if url else []
        self._loops = [self._electing, self._sampling, *self._couriers, *self._heartbeats]
        # The job only marks the check as due, and one thread makes it, so checks cannot overlap or pile up.
        self._scheduler = BackgroundScheduler(timezone=UTC, executors={"default": DebugExecutor()})

    def start(self) -> None:
        if not any(destination.way != "apprise" for destination in self._routes.destinations.values()):
            log.warning("No Slack webhook or token is set, so alerts will not go to Slack.")
        logging.getLogger("apscheduler").setLevel(logging.WARNING)
        trigger = IntervalTrigger(seconds=max(self._settings.interval, 0.1), timezone=UTC)
        self._scheduler.add_job(self._check_soon, trigger, coalesce=True, misfire_grace_time=None)
        self._scheduler.start()
        for loop in self._loops:
            loop.start()

    def stop(self) -> None:
        """Returns within a second. Letters that have not gone stay in their outboxes for the next checker."""
        deadline = time.monotonic() + 0.8
        for loop in self._loops:
            loop.stop()
        resignation = threading.Thread(target=self._resign, daemon=True)
        resignation.start()
        if self._scheduler.running:
            self._scheduler.shutdown(wait=False)
        for loop in self._loops:
            loop.join(max(deadline - time.monotonic(), 0))
        resignation.join(max(deadline - time.monotonic(), 0))

    def _resign(self) -> None:
        self._electing.join(0.5)
        self._standing.resign()

    def _check_soon(self) -> None:
        self._due.set()
        self._sampling.wake()

    def _stand(self) -> float:
        was_leading = self._standing.leads
        if self._standing.renew(fit=time.monotonic() - self._sampled_at < WEDGED_AFTER):
            self._wake(self._couriers)
        if not self._standing.leads:
            self.status = None
        elif not was_leading:
            log.info("This process now checks the queues for the fleet.")
            self._check_soon()
            self._wake(self._couriers)
        return TICK

    def _sample(self) -> float:
        began = self._sampled_at = time.monotonic()
        if not self._standing.leads:
            return MAX_REST
        try:
            status = self._sampler.sample()
            self._sample_times.append(time.monotonic() - began)
            self._publish(status)
            if STORE not in status.unreachable:
                self._check_if_needed(status)
        except RedisError as error:
            self._standing.check_error = error_line(error)
            return TICK
        self._standing.check_error = status.unreachable.get(STORE)
        # Samples that are slow time after time get a fifth of the time. One slow sample is only a busy moment.
        slowed = 0 if status.unreachable else min(4 * min(self._sample_times), MAX_REST, headroom(status))
        return max(began + TICK - time.monotonic(), slowed)

    def _publish(self, status: Status) -> None:
        for warning in set(status.warnings) - set(self.status.warnings if self.status else ()):
            log.warning("%s", warning)
        self.status = status

    def _check_if_needed(self, status: Status) -> None:
        troubles = _troubles(status)
        if not (self._due.is_set() or troubles != self._checked_troubles or status.at >= self._next_at):
            return
        self._due.clear()
        self._next_at = 0  # A check that fails is made again after the next sample.
        mutes = self._standing.mutes = Mutes(self._project.store).list()
        outcome = check(self._project, self._book, self._routes, status, mutes)
        self._checked_troubles, self._next_at = troubles, outcome.next_at
        self._wake([*self._couriers, *self._heartbeats] if outcome.letters else self._heartbeats)

    def _deliver(self, courier: Courier) -> float:
        outboxes: list[Outbox] = [self._outage.book]
        if self._standing.leads and self._standing.store_works:
            outboxes.append(self._book)
        rest = courier.deliver_next(outboxes)
        return OUTBOX_POLL if rest is None else rest

    @staticmethod
    def _wake(loops: list[Loop]) -> None:
        for loop in loops:
            loop.wake()


def _troubles(status: Status) -> set[object]:
    """What a sample shows to be wrong at no further cost. A change in it calls for a check at once."""
    return {
        *status.unreachable,
        *((queue.connection, queue.queue) for queue in status.queues if breached(queue)),
        *((state.id, state.name, state.silent) for state in status.supervisors if _ailing(state)),
    }


def _ailing(state: SupervisorState) -> bool:
    return state.silent or state.state == "failing"

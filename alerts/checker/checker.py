"""The checker that `run` and `watch` keep going. Every host has one; as a rule only the leader samples and checks."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial

from redis import RedisError

from watchbill.alerts.alert import STORE
from watchbill.alerts.checker.check import check
from watchbill.alerts.checker.leadership import Leadership
from watchbill.alerts.checker.scheduler import Loop, Scheduler
from watchbill.alerts.checker.store_outage import Outage
from watchbill.alerts.delivery.dispatcher import Dispatcher
from watchbill.alerts.delivery.heartbeat import Heartbeat
from watchbill.alerts.detect.data_loss import LossWatch
from watchbill.alerts.detect.failures import awaiting_counts
from watchbill.alerts.detect.survey import Peaks, note_peaks
from watchbill.alerts.detect.waits import breached, headroom
from watchbill.alerts.incidents.clock import SMALLEST_STEP, read_clock
from watchbill.alerts.incidents.mutes import Mutes
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.incidents.store import IncidentStore, Outbox
from watchbill.alerts.words import error_line
from watchbill.core.fleet.roster import SupervisorState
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
        self._project, settings = project, project.config.alerts
        self._routes = Routes(settings)
        self._sampler, self._book, self._loss_watch = Sampler(project), IncidentStore(project.store), LossWatch(project)
        self._outage = Outage(project, self._routes)
        self._standing = Leadership(project.store, self._outage, self._routes.abilities)
        self._looking = threading.Lock()
        self._sample_times = deque([0.0], maxlen=3)
        self._sampled_at = time.monotonic()
        self._sample_at = 0.0
        self._check_at = 0.0  # when time alone calls for a check before the next regular one
        self._checked_troubles: object = None
        self._peaks: Peaks = {}
        self._down: set[str] = set()  # the store and the connections, while they do not answer
        self._answered_at: dict[str, float] = {}

        self._scheduler = Scheduler()
        loop = partial(Loop, self._scheduler)
        self._electing = loop("election", self._stand, TICK)
        self._sampling = loop("sample", self._sample, MAX_REST)
        self._checking = loop("check", self._check, max(settings.interval, 0.1))
        couriers = [Dispatcher(destination, project) for destination in self._routes.destinations.values()]
        self._couriers = [
            loop("dispatcher", partial(self._deliver, dispatcher), OUTBOX_POLL) for dispatcher in couriers
        ]
        self._heartbeat = Heartbeat(settings.heartbeat_url) if settings.heartbeat_url else None
        self._beat_owed = False
        self._beating = loop("heartbeat", self._beat, 60)
        self._loops = [self._electing, self._sampling, self._checking, self._beating, *self._couriers]

    @property
    def status(self) -> Status | None:
        """The latest sample, while this checker checks."""
        return self._standing.status

    def start(self) -> None:
        if not any(destination.way != "apprise" for destination in self._routes.destinations.values()):
            log.warning("No Slack webhook or token is set, so this process's alerts will not go to Slack.")
        self._scheduler.start()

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

    def _stand(self) -> None:
        was_checking = self._standing.checks
        if self._standing.renew(fit=time.monotonic() - self._sampled_at < WEDGED_AFTER):
            self._wake_couriers()
        if self._standing.checks and not was_checking:
            log.info("This process now checks the queues for the fleet.")
            self._checking.wake()
            self._sampling.wake()
            self._wake_couriers()

    def _check(self) -> None:
        with self._looking:
            if self._standing.checks:
                self._check_at = 0
                self._look()

    def _sample(self) -> float:
        with self._looking:
            if not self._standing.checks:
                self._sampled_at, self._down, self._answered_at = time.monotonic(), set(), {}
                self._loss_watch.recall()  # A wipe also takes the leader's post, so any checker may be the next.
                return MAX_REST
            # A regular check has a sample of its own, which this one would only repeat.
            if time.monotonic() >= self._sample_at:
                self._look()
            return max(self._sample_at - time.monotonic(), 0)

    def _look(self) -> None:
        """Take a sample, and check it if that is due or it shows news."""
        began = self._sampled_at = time.monotonic()
        self._sample_at = began + TICK
        try:
            if self.status is None:
                self._loss_watch.recall()
            status = self._sampler.sample()
            self._sample_times.append(time.monotonic() - began)
            self._publish(status)
            if STORE not in status.unreachable:
                self._note_outages_over(status)
                self._check_if_needed(status)
            self._down.update(status.unreachable)
        except RedisError as error:
            self._down.add(STORE)
            self._standing.check_error = error_line(error)
            return
        self._standing.check_error = status.unreachable.get(STORE)
        # Samples that are slow time after time get a fifth of the time. One slow sample is only a busy moment.
        slowed = 0 if status.unreachable else min(4 * min(self._sample_times), MAX_REST, headroom(status))
        self._sample_at = max(self._sample_at, time.monotonic() + slowed)

    def _publish(self, status: Status) -> None:
        for warning in set(status.warnings) - set(self.status.warnings if self.status else ()):
            log.warning("%s", warning)
        self._standing.status = status
        note_peaks(self._peaks, status)

    def _note_outages_over(self, status: Status) -> None:
        """Before the check, whose diagnosis of the backlog needs it."""
        for name in {STORE, *self._project.connections} - status.unreachable.keys():
            if name in self._down:
                from watchbill.core.diagnosis.outages import record  # A healthy fleet never pays for the import.

                record(self._project.store, name, time.monotonic() - self._answered_at.get(name, self._sampled_at))
                self._down.remove(name)
            self._answered_at[name] = time.monotonic()

    def _check_if_needed(self, status: Status) -> None:
        project, losses, now = self._project, self._loss_watch.losses, self._project.store.now()
        clock = read_clock(now)
        if abs(now - status.at) > SMALLEST_STEP:  # With no connection to read, a sample has the host's time.
            status.at = now
        self._loss_watch.observe(status)
        self._standing.jobs_lost |= any(loss.jobs for loss in losses.values())
        mutes = self._standing.mutes = Mutes(project.store).list()
        troubles: list[object] = [_troubles(status), mutes]
        with suppress(RedisError):  # A connection's fault is not the store's, and the next sample names it.
            troubles.append(awaiting_counts(project, status))
        if troubles == self._checked_troubles and not losses and time.monotonic() < self._check_at:
            return
        self._check_at = 0  # A check that fails is made again after the next sample.
        outcome = check(project, self._book, self._routes, status, mutes, clock=clock, losses=losses, peaks=self._peaks)
        self._checked_troubles, self._check_at = troubles, outcome.next_at - clock.lead
        self._peaks, self._beat_owed = {}, True
        losses.clear()
        if self._heartbeat:
            self._beating.wake()
        if outcome.letters:
            self._wake_couriers()

    def _beat(self) -> None:
        if self._heartbeat and self._beat_owed:
            self._beat_owed = False
            self._heartbeat.beat()

    def _deliver(self, dispatcher: Dispatcher) -> float | None:
        """Every checker delivers: the leader's webhook may be dead, or its host unable to reach Slack."""
        outboxes: list[Outbox] = [self._outage.book]
        if self._standing.store_works:
            outboxes.append(self._book)
        return dispatcher.deliver_next(outboxes)

    def _wake_couriers(self) -> None:
        for dispatcher in self._couriers:
            dispatcher.wake()


def _troubles(status: Status) -> set[object]:
    """What a sample shows to be wrong at no further cost. A change in it calls for a check at once."""
    return {
        *status.unreachable,
        *((queue.connection, queue.queue) for queue in status.queues if breached(queue)),
        *((queue.connection, queue.queue, queue.error) for queue in status.queues if queue.wait_s is None),
        *((state.id, state.name, state.silent) for state in status.supervisors if _ailing(state)),
    }


def _ailing(state: SupervisorState) -> bool:
    return state.silent or state.state == "failing"

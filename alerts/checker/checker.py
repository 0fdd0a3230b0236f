"""The checker that `run` and `watch` keep going. Every host has one; as a rule only the leader samples and checks."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial

from redis import RedisError

from watchbill.adapters.stock import StockJobs
from watchbill.alerts.alert import STORE
from watchbill.alerts.checker.check import check
from watchbill.alerts.checker.data_loss import LossWatch
from watchbill.alerts.checker.leadership import Leadership
from watchbill.alerts.checker.scheduler import PeriodicJob, Scheduler
from watchbill.alerts.checker.store_outage import Outage
from watchbill.alerts.delivery.dispatcher import Dispatcher
from watchbill.alerts.delivery.heartbeat import Heartbeat
from watchbill.alerts.detect.failures import awaiting_counts
from watchbill.alerts.detect.findings import Peaks, note_peaks
from watchbill.alerts.detect.fleet import full_servers
from watchbill.alerts.detect.schedules import late_entries
from watchbill.alerts.detect.waits import breached, headroom
from watchbill.alerts.incidents.clock import SMALLEST_STEP, read_clock
from watchbill.alerts.incidents.mutes import Mutes
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.incidents.store import IncidentStore, Outbox
from watchbill.alerts.words import error_line
from watchbill.core.config import Config
from watchbill.core.fleet.roster import SupervisorState
from watchbill.core.operations.failures import ledgers
from watchbill.core.project import Project
from watchbill.core.status import Status
from watchbill.core.waits import Sampler

log = logging.getLogger("watchbill.alerts")

TICK = 1.0
MAX_REST = 5
IDLE_REST, IDLE_ARRIVALS = 3, 5  # seconds between samples of a fleet with at most this many jobs a minute
OUTBOX_POLL = 5  # for notifications that another process queued and left
STUCK_AFTER = 120  # a leader that has finished no sample for this long resigns


class Checker:
    def __init__(self, project: Project) -> None:
        self._project, settings = project, project.config.alerts
        self._routes = Routes(settings)
        self._sampler, self._incidents, self._loss_watch = (
            Sampler(project),
            IncidentStore(project.store),
            LossWatch(project),
        )
        self._outage = Outage(project, self._routes)
        self._leadership = Leadership(project.store, self._outage, self._routes.abilities)
        self._sample_lock = threading.Lock()
        self._sample_times = deque([0.0], maxlen=3)
        self._sampled_at = time.monotonic()
        self._sample_at = 0.0
        self._check_at = 0.0  # when time alone calls for a check before the next regular one
        self._checked_problems: object = None
        self._peaks: Peaks = {}
        self._down: set[str] = set()  # the store and the connections, while they do not answer
        self._answered_at: dict[str, float] = {}

        self._scheduler = Scheduler()
        job = partial(PeriodicJob, self._scheduler)
        self._electing = job("election", self._renew_role, TICK)
        self._sampling = job("sample", self._sample, MAX_REST)
        self._checking = job("check", self._check, max(settings.interval, 0.1))
        dispatchers = [Dispatcher(destination, project) for destination in self._routes.destinations.values()]
        self._dispatchers = [
            job("dispatcher", partial(self._deliver, dispatcher), OUTBOX_POLL) for dispatcher in dispatchers
        ]
        self._heartbeat = Heartbeat(settings.heartbeat_url) if settings.heartbeat_url else None
        self._beat_due = False
        self._beating = job("heartbeat", self._beat, 60)
        self._stock = [StockJobs(project, name) for name in ledgers(project)]
        self._jobs = [self._electing, self._sampling, self._checking, self._beating, *self._dispatchers]

    @property
    def status(self) -> Status | None:
        """The latest sample, while this checker checks."""
        return self._leadership.status

    def start(self) -> None:
        if not any(destination.way != "apprise" for destination in self._routes.destinations.values()):
            log.warning("No Slack webhook or token is set, so this process's alerts will not go to Slack.")
        self._scheduler.start()
        for stock in self._stock:
            stock.follow(self._status_while_leading)

    def stop(self) -> None:
        """Returns within a second. Notifications that have not gone stay in their outboxes for the next checker."""
        deadline = time.monotonic() + 0.8
        for job in self._jobs:
            job.stop()
        for stock in self._stock:
            stock.stop()
        resignation = threading.Thread(target=self._resign, daemon=True)
        resignation.start()
        if self._scheduler.running:
            self._scheduler.shutdown(wait=False)
        for job in self._jobs:
            job.join(max(deadline - time.monotonic(), 0))
        resignation.join(max(deadline - time.monotonic(), 0))

    def _status_while_leading(self) -> Status | None:
        return self.status if self._leadership.leads else None

    def _resign(self) -> None:
        self._electing.join(0.5)
        self._leadership.resign()

    def _renew_role(self) -> None:
        was_checking = self._leadership.checks
        if self._leadership.renew(healthy=time.monotonic() - self._sampled_at < STUCK_AFTER):
            self._wake_dispatchers()
        if self._leadership.checks and not was_checking:
            log.info("This process now checks the queues for the fleet.")
            self._checking.wake()
            self._sampling.wake()
            self._wake_dispatchers()

    def _check(self) -> None:
        with self._sample_lock:
            if self._leadership.checks:
                self._check_at = 0
                self._sample_and_check()

    def _sample(self) -> float:
        with self._sample_lock:
            if not self._leadership.checks:
                self._sampled_at, self._down, self._answered_at = time.monotonic(), set(), {}
                self._loss_watch.recall()  # A wipe also takes the leader's role, so any checker may be the next.
                with suppress(RedisError):  # A standby tells of an outage too, and cannot read them then.
                    self._leadership.mutes = Mutes(self._project.store).list()
                return MAX_REST
            # A regular check has a sample of its own, which this one would only repeat.
            if time.monotonic() >= self._sample_at:
                self._sample_and_check()
            return max(self._sample_at - time.monotonic(), 0)

    def _sample_and_check(self) -> None:
        """Take a sample, and check it if that is due or it shows news."""
        began = self._sampled_at = time.monotonic()
        self._sample_at = began + TICK
        # An outage can begin before a new leader's first sample has ended.
        self._answered_at = self._answered_at or dict.fromkeys([STORE, *self._project.connections], began)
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
            self._leadership.check_error = error_line(error)
            return
        self._leadership.check_error = status.unreachable.get(STORE)
        # Samples that are slow time after time get a fifth of the time. One slow sample is only a busy moment.
        slowed = 0 if status.unreachable else min(4 * min(self._sample_times), MAX_REST, headroom(status))
        rested = min(began + _idle_rest(self._project.config, status), self._check_at)
        self._sample_at = max(self._sample_at, time.monotonic() + slowed, rested)

    def _publish(self, status: Status) -> None:
        for warning in set(status.warnings) - set(self.status.warnings if self.status else ()):
            log.warning("%s", warning)
        self._leadership.status = status
        note_peaks(self._peaks, status)

    def _note_outages_over(self, status: Status) -> None:
        """Before the check, whose diagnosis of the backlog needs it."""
        for name in {STORE, *self._project.connections} - status.unreachable.keys():
            if name in self._down:
                from watchbill.core.diagnosis.outages import record  # A healthy fleet never pays for the import.

                record(self._project.store, name, time.monotonic() - self._answered_at[name])
                self._down.remove(name)
            self._answered_at[name] = time.monotonic()

    def _check_if_needed(self, status: Status) -> None:
        project, losses, now = self._project, self._loss_watch.losses, self._project.store.now()
        clock = read_clock(now)
        if abs(now - status.at) > SMALLEST_STEP:  # With no connection to read, a sample has the host's time.
            status.at = now
        self._loss_watch.observe(status)
        self._leadership.jobs_lost |= any(loss.jobs for loss in losses.values())
        mutes = self._leadership.mutes = Mutes(project.store).list()
        problems: list[object] = [_problems(status), mutes, late_entries(project)]
        with suppress(RedisError):  # A connection's fault is not the store's, and the next sample names it.
            problems += [awaiting_counts(project, status), full_servers(project, status)]
        if problems == self._checked_problems and not losses and time.monotonic() < self._check_at:
            return
        self._check_at = 0  # A check that fails is made again after the next sample.
        outcome = check(
            project, self._incidents, self._routes, status, mutes, clock=clock, losses=losses, peaks=self._peaks
        )
        self._checked_problems, self._check_at = problems, outcome.next_at - clock.lead
        self._peaks, self._beat_due = {}, True
        losses.clear()
        if self._heartbeat:
            self._beating.wake()
        if outcome.notifications:
            self._wake_dispatchers()

    def _beat(self) -> None:
        if self._heartbeat and self._beat_due:
            self._beat_due = False
            self._heartbeat.beat()

    def _deliver(self, dispatcher: Dispatcher) -> float | None:
        """Every checker delivers: the leader's webhook may be dead, or its host unable to reach Slack."""
        outboxes: list[Outbox] = [self._outage.incidents]
        if self._leadership.store_works:
            outboxes.append(self._incidents)
        return dispatcher.deliver_next(outboxes)

    def _wake_dispatchers(self) -> None:
        for dispatcher in self._dispatchers:
            dispatcher.wake()


def _idle_rest(config: Config, status: Status) -> float:
    """A job that carries no time is dated by the sample that first sees it, so this can make its alert 5% late."""
    waiting = any(queue.depth != 0 or queue.wait_s or queue.running for queue in status.queues)
    traffic = sum(queue.arrivals or 0 for queue in status.queues) > IDLE_ARRIVALS
    # From the config, since a queue may be unknown until its first job comes.
    tables = config.waits, *(each.waits for each in config.connections.values())
    rests = [threshold / 20 for table in tables for threshold in table.values() if threshold]
    return 0 if waiting or traffic or _problems(status) else min([IDLE_REST, *rests])


def _problems(status: Status) -> set[object]:
    """What a sample shows to be wrong at no further cost. A change in it calls for a check at once."""
    return {
        *status.unreachable,
        *status.alarms.items(),
        *((queue.connection, queue.queue) for queue in status.queues if breached(queue)),
        *((queue.connection, queue.queue, queue.error) for queue in status.queues if queue.wait_s is None),
        *((state.id, state.name, state.silent) for state in status.supervisors if _unhealthy(state)),
    }


def _unhealthy(state: SupervisorState) -> bool:
    return state.silent or state.state == "failing"

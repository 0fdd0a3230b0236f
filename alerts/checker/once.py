"""What `check` and `alerts test` do: one round, with no checker of their own left running."""

import time
from concurrent.futures import ThreadPoolExecutor

from redis import RedisError

from watchbill.adapters.schedules.duties import look_once
from watchbill.adapters.stock import record_once
from watchbill.alerts.alert import STORE, Alert
from watchbill.alerts.checker.check import check
from watchbill.alerts.checker.data_loss import LossWatch
from watchbill.alerts.checker.store_outage import Outage
from watchbill.alerts.delivery.dispatcher import LONG_WAIT, Dispatcher, sender_for
from watchbill.alerts.delivery.heartbeat import Heartbeat
from watchbill.alerts.delivery.protocol import (
    DeadDestinationError,
    DeliveryError,
    RefusedNotificationError,
    UnansweredError,
)
from watchbill.alerts.incidents.mutes import Mutes
from watchbill.alerts.incidents.routes import DUTY, Destination, Routes
from watchbill.alerts.incidents.state import Notification
from watchbill.alerts.incidents.store import IncidentStore, Outbox
from watchbill.alerts.overview import Overview, overview, without_store
from watchbill.core.errors import UnreachableError
from watchbill.core.fleet.election import leader
from watchbill.core.project import Project
from watchbill.core.redis.no_redis import NoRedis
from watchbill.core.redis.store import Store
from watchbill.core.waits import read_status

PATIENCE = 15  # seconds of retries; what is still unsent waits in its outbox for the next check


def check_once(project: Project) -> Overview:
    """Sample, check and deliver, through the same incidents and outboxes as a running checker."""
    try:
        _ = project.store
    except UnreachableError as error:  # only the server can say which of its databases has the state
        project.store = Store(NoRedis({"reason": str(error)}), project.config.store.namespace)
    routes = Routes(project.config.alerts)
    dispatchers = [Dispatcher(destination, project) for destination in routes.destinations.values()]
    outage = Outage(project, routes)
    outboxes: list[Outbox] = [outage.incidents]
    watch = LossWatch(project)
    status, led = read_status(project), False
    if STORE not in status.unreachable:
        try:
            incidents, found = IncidentStore(project.store), leader(project.store, DUTY)
            led = bool(found and found.covers(routes.destinations))
            if not found:
                record_once(project, status)
            look_once(project)
            watch.recall()
            watch.observe(status)
            check(
                project, incidents, routes, status, Mutes(project.store).list(), checks_again=led, losses=watch.losses
            )
            outboxes.append(incidents)
        except RedisError as error:
            status = without_store(status, error)
    lost = any(loss.jobs for loss in watch.losses.values())
    outage.observe(status.unreachable.get(STORE), [], status, checks_again=False, lost=lost)
    with ThreadPoolExecutor(len(dispatchers) or 1) as threads:
        list(threads.map(lambda dispatcher: _drain(dispatcher, outboxes, 0 if led else PATIENCE), dispatchers))
    if project.config.alerts.heartbeat_url and STORE not in status.unreachable:
        Heartbeat(project.config.alerts.heartbeat_url).beat()
    return overview(project, status)


def _drain(dispatcher: Dispatcher, outboxes: list[Outbox], patience: float) -> None:
    """Tries at least once. A leader that has these destinations sees to the rest."""
    deadline = time.monotonic() + patience
    while (rest := dispatcher.deliver_next(outboxes)) is not None and time.monotonic() + rest < deadline:
        time.sleep(rest)


def send_test_message(project: Project, destination: Destination) -> str | None:
    """Send a test message directly, without Redis. Returns why it did not arrive, or None."""
    now, sender = time.time(), sender_for(destination, project)
    alert = Alert(kind="test", severity="info", since=now, message="Watchbill's alerts reach this channel.")
    notification = Notification(
        destination=destination.name, event="firing", at=now, environment=project.config.environment, alerts=[alert]
    )
    pause, give_up = 1.0, time.monotonic() + PATIENCE / 2
    while True:
        try:
            sender.send(notification, None, LONG_WAIT)
        except DeliveryError as error:
            pause = error.retry_after or pause
            final = isinstance(error, DeadDestinationError | RefusedNotificationError | UnansweredError)
            if final or time.monotonic() + pause > give_up:
                return str(error)
            time.sleep(pause)
            pause *= 2
        else:
            return None

"""Supervisors and servers that are not doing their job."""

from collections.abc import Iterator

from watchbill.alerts.alert import FULL, REDIS_FULL, STORE
from watchbill.alerts.detect.findings import Findings
from watchbill.alerts.words import error_line
from watchbill.core.figures import count, seconds
from watchbill.core.fleet.roster import SupervisorState
from watchbill.core.project import Project
from watchbill.core.redis.full_redis import refuses_writes
from watchbill.core.status import Status

LOSS_SHOWN_FOR = 600
_MAKE_ROOM = "Raise maxmemory, or free some. `watchbill doctor` shows Watchbill's share of it."


def unreachable(findings: Findings) -> None:
    down = findings.status.unreachable
    # Without the store nothing is checked, so its alert stands for the connections too.
    for name in [STORE] if STORE in down else down:
        if name in findings.status.brokers_down:
            message = f"The broker cannot be used, so its queues are not being checked. {error_line(down[name])}"
            fix = "Check the RabbitMQ node, and the network and credentials that reach it."
            findings.add(findings.alert("broker_unreachable", message, connection=name, fix=fix, wait_exact=False))
            continue
        message = f"Redis cannot be used, so its queues are not being checked: {error_line(down[name])}"
        fix = "Check the Redis server, its memory, and the network and credentials that reach it."
        if "maxmemory" in down[name] or "OutOfMemory" in down[name]:
            message = f"{REDIS_FULL}, so it takes no new jobs and its queues are not checked: {error_line(down[name])}"
            fix = _MAKE_ROOM
        findings.add(findings.alert("redis_unreachable", message, connection=None if name == STORE else name, fix=fix))


def broker_alarm(_: Project, findings: Findings) -> None:
    """Its queues may well be empty, as their producers hang."""
    for name, reason in findings.status.alarms.items():
        message = f"{error_line(reason)}, so it blocks everything that sends a job. Waits are still checked."
        fix = "Free memory or disk on the node, or raise its limit. `rabbitmq-diagnostics alarms` shows the alarm."
        findings.add(findings.alert("broker_alarm", message, connection=name, fix=fix))


def full_servers(project: Project, status: Status) -> list[str]:
    """The store and the connections whose Redis has reached maxmemory, each server once. Cheap enough for a sample."""
    places = {project.store.endpoint.server: (STORE, project.store.redis)}
    for name in project.connections:
        if name not in status.unreachable:
            places.setdefault(project.ledger(name).address.endpoint.server, (name, project.redis(name)))
    return [name for name, redis in places.values() if refuses_writes(redis, project.store.key("alerts"))]


def full(project: Project, findings: Findings) -> None:
    """Its queues may well be empty, as their producers are refused."""
    settings = findings.config.alerts
    by_rates = {"failure_jump": settings.failure_jump, "no_traffic": settings.expect_traffic}
    by_rates |= {"predicted_wait": settings.predict, "rule": settings.rules}
    for name in full_servers(project, findings.status):
        message = f"{REDIS_FULL}: at maxmemory it refuses new jobs and other writes. Waits are still checked."
        if name == STORE:
            message += " Rates are not recorded."
            findings.blind_kinds |= {kind for kind, used in by_rates.items() if used}
        where = {"connection": None if name == STORE else name, "name": FULL}
        findings.add(findings.alert("redis_unreachable", message, None, fix=_MAKE_ROOM, **where))


def data_lost(project: Project, findings: Findings) -> None:
    """A loss of jobs stays on show for a while. Any other is only announced."""
    now = findings.status.at
    shown = {
        name: loss for name, loss in findings.losses.items() if now - loss.at <= (LOSS_SHOWN_FOR if loss.jobs else 0)
    }
    for name, loss in shown.items():
        if name == STORE and any(other.at == loss.at for key, other in findings.losses.items() if key != STORE):
            continue  # The connection's alert tells of both.
        gone = []
        if loss.jobs:
            gone.append(f"Jobs were lost: {count(loss.jobs, 'job')} had not finished, in {', '.join(loss.queues)}.")
        if name != STORE and project.connections[name].broker:
            gone.append("Jobs taken since the last sample may be lost, and the outbox and the failed list too.")
            gone.append("Jobs that are running or still with the broker are safe: do not send those again.")
        elif name != STORE:
            gone.append("Jobs sent since the last sample may be lost, and the failed list too.")
        if STORE in findings.losses and findings.losses[STORE].at == loss.at:
            gone.append("Idempotency keys, pauses, mutes and metrics were lost.")
        cause = "Redis was wiped, or came back empty or from an old snapshot."
        message = " ".join([cause, *gone, "Incidents that ended with it get no all-clear."])
        fix = "Send the lost jobs again, and set any pause again. `watchbill doctor` checks that Redis keeps its data."
        # Named by its token, so that a second loss is not taken for the first.
        where = {"connection": None if name == STORE else name, "name": loss.token[:8]}
        findings.add(findings.alert("data_lost", message, None, fix=fix, since=loss.at, **where))


def silent(_: Project, findings: Findings) -> None:
    for state in _unreplaced(findings.status.supervisors):
        message = f"The supervisor has not reported for {seconds(findings.status.at - state.seen_at)}."
        fix = "Check the host, and start `watchbill run` on it again."
        where = {"connection": state.connection, "name": state.name, "host": state.host}
        since = state.seen_at + 2 * state.lease
        findings.add(findings.alert("supervisor_silent", message, None, fix=fix, since=since, **where))


def _unreplaced(states: list[SupervisorState]) -> Iterator[SupervisorState]:
    """The silent supervisors whose place no namesake has taken. A container comes back under another host name."""
    live = sorted((state for state in states if not state.silent), key=lambda state: state.started_at)
    for state in sorted((state for state in states if state.silent), key=lambda state: state.seen_at, reverse=True):
        if heirs := [other for other in live if other.name == state.name and other.started_at > state.seen_at]:
            live.remove(heirs[-1])
        else:
            yield state


def failing(_: Project, findings: Findings) -> None:
    states = findings.status.supervisors
    for state in [*(state for state in states if not state.silent), *_unreplaced(states)]:
        if state.state == "failing":
            message = f"The supervisor's workers fail as they start: {error_line(state.error or 'no reason given')}"
            fix = "Read the host's log, fix the application, then run `watchbill reload`."
            where = {"connection": state.connection, "name": state.name, "host": state.host}
            alert = findings.alert("supervisor_failing", message, None, fix=fix, **where)
            if state.silent:
                findings.unjudged.add(alert.key)
            else:
                findings.add(alert)

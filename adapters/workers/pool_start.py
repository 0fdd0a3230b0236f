"""Starting a pool: import the application, report to the master, and run once it says so."""

import io
import os
import signal
import socket
import sys

from redis import RedisError
from setproctitle import setproctitle

from watchbill.adapters import registry
from watchbill.adapters.projects.opening import resolve
from watchbill.adapters.schedules.duties import open_duty, open_entries
from watchbill.adapters.workers.setup import services_for
from watchbill.core.errors import ConfigError, WatchbillError
from watchbill.core.ledger import Lease
from watchbill.core.masking.redaction import redact
from watchbill.core.process import logs
from watchbill.core.process.channel import Channel
from watchbill.core.process.startup import leave
from watchbill.core.project import Project
from watchbill.core.redis.outage import until_answered
from watchbill.core.schedules.duty import Part
from watchbill.core.supervisor.messages import Assignment, Go, Leased, Loaded, Trouble
from watchbill.core.supervisor.pool.pool import Pool
from watchbill.core.supervisor.worker.pool_context import PoolContext
from watchbill.core.transfer.demand import Demand

# Short, since the pool's loop also enforces timeouts and must not hang on a Redis that does.
REDIS_TIMEOUT = 2


def start(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGHUP, lambda *_: None)
    master_pid = os.getppid()
    master = Channel(socket.socket(fileno=descriptor), blocking=True)
    assignment: Assignment | None = master.receive()
    try:
        pool = assignment and _load(assignment, master, master_pid)
    except (WatchbillError, RedisError) as error:
        master.send(Trouble(redact(f"Redis: {error}" if isinstance(error, RedisError) else str(error))))
        leave(2)
    if pool:
        pool.run()
    # Threads that the application started on import must not keep us alive.
    leave(0)


def _load(assignment: Assignment, master: Channel, master_pid: int) -> Pool | None:
    config, connection, name = assignment.config, assignment.connection, assignment.supervisor
    logs.setup(assignment.json_logs)
    setproctitle(f"watchbill: {name or connection}: loading")
    framework = registry.module(config.connections[connection].adapter, "pool")
    runner = framework.load_runner(config, connection, name) if name else None
    resolved = resolve(config, connection)
    if runner is None and config.connections[connection].scheduler:  # to refuse at start what cannot be sent
        open_entries(Project(config, {connection: resolved}), connection, Part.MASTER)
    master.send(Loaded(resolved))
    go = master.receive() if runner else None
    if not (runner and name and isinstance(go, Go)):
        return None
    settings = runner.settings
    if isinstance(sys.__stdout__, io.TextIOWrapper):
        sys.__stdout__.reconfigure(line_buffering=True)
    try:
        os.nice(settings.nice)
    except PermissionError:
        raise ConfigError(
            f"[supervisors.{name}] nice = {settings.nice} needs privileges that this user lacks."
        ) from None
    timeout = min(REDIS_TIMEOUT, config.connections[connection].lease / 3)
    services = services_for(Project(config, go.connections, timeout), connection, settings)
    if any(table.fair_by for table in config.jobs.values()):
        services.sorting_needed.set()
    duty = open_duty(services.project, connection, Part.POOL)
    logs.setup(assignment.json_logs)
    master.stop_blocking()
    for step in (services.ledger.register, lambda: runner.prepare(services)):
        until_answered(step, lambda: _leave_if_unwanted(master))
    setproctitle(f"watchbill: {name}: pool")
    lease = Lease(services.ledger, config.connections[connection].lease)
    master.send(Leased(lease.id))
    demand = Demand(runner.settings.queues) if services.ledger.broker else None
    context = PoolContext(name, runner, lease, services, runner.settings, master_pid, demand, duty)
    return Pool(context, master, assignment.master)


def _leave_if_unwanted(master: Channel) -> None:
    if any(message in ("drain", "interrupt") for message in master.peek()) or not master.open:
        leave(0)

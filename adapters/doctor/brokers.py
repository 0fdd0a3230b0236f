"""A broker outside Redis, and the store that it needs to run jobs."""

from collections.abc import Iterator

from watchbill.adapters.protocol.finding import Finding
from watchbill.core.project import Project
from watchbill.core.redis.durability import weakness
from watchbill.core.status import Status


def examine_brokers(project: Project, status: Status) -> Iterator[Finding]:
    for name, reason in status.alarms.items():
        yield Finding(
            code="broker_alarm",
            severity="error",
            message=f"{reason}, so it blocks everything that sends a job to {name}.",
            fix="Free memory or disk on the node, or raise its limit.",
        )
    for row in status.queues:
        if row.error and project.connections[row.connection].broker:
            yield Finding(
                code="queue_unreadable",
                severity="error",
                message=f"The queue {row.queue} of {row.connection} cannot be watched. {row.error}",
                fix="Give the user permissions on the queue, or bring its node back.",
            )
    for name in dict.fromkeys(map(project.config.connection_of, project.config.supervisors)):
        connection = project.connections[name]
        if not connection.has_redis:
            yield Finding(
                code="no_store",
                severity="warning",
                message=f"{name} has supervisors and no Redis to record their jobs in, so it can only be watched.",
                fix="For `watchbill run`, set [store] url. If you keep your own workers, delete the supervisors.",
            )
        elif connection.broker and (fault := weakness(project.redis(name))):
            yield Finding(
                code="weak_store",
                severity="error",
                message=f"The store at {connection.ledger_address.endpoint} could lose jobs of {name} that RabbitMQ "
                "would have kept, so `watchbill run` refuses it.",
                fix=fault,
            )

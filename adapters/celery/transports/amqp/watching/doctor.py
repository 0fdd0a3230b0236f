"""What `watchbill doctor` checks only on RabbitMQ."""

from collections.abc import Iterator
from typing import Any

from amqp.exceptions import AccessRefused, AMQPError, NotFound, PreconditionFailed

from watchbill.adapters.celery.transports.amqp.transport import AmqpTransport
from watchbill.adapters.celery.transports.amqp.watching.link import Link
from watchbill.adapters.protocol.finding import Finding
from watchbill.core.errors import UnreachableError


def examine_management(transport: AmqpTransport) -> Iterator[Finding]:
    try:
        if transport.management:
            transport.management.queues()
    except UnreachableError as error:
        fix = "Correct management_url, or enable the plugin rabbitmq_management. Watching goes on without it."
        yield Finding(code="management_api", severity="error", message=str(error), fix=fix)


def examine_queues(transport: AmqpTransport, app: Any, supervised: list[str]) -> Iterator[Finding]:
    """Declare those that exist as a worker would, which changes nothing: RabbitMQ only says whether it agrees."""
    link, user = Link(transport.address), transport.address.servers[0].user
    for name in dict.fromkeys([*transport.queues, *supervised]):
        try:
            channel = link.channel()
            channel.queue_declare(name, passive=True)
            app.amqp.queues[name](channel).queue_declare()
        except (NotFound, KeyError):  # the broker's, and the application's
            continue
        except PreconditionFailed as error:
            yield Finding(
                code="queue_arguments",
                severity="error",
                message=f"The queue {name} differs from what the application declares, so RabbitMQ refuses its "
                f"workers and producers: {error.reply_text.removeprefix('PRECONDITION_FAILED - ')}.",
                fix="Declare it with the arguments that it has, or empty and delete it so that it is made afresh.",
            )
        except AccessRefused:
            if name in supervised:
                yield Finding(
                    code="broker_permissions",
                    severity="error",
                    message=f"RabbitMQ does not let the user {user} declare the queue {name}.",
                    fix="Grant configure, write and read on it with `rabbitmqctl set_permissions`.",
                )
        except (OSError, AMQPError) as error:
            raise UnreachableError(transport.address.explain(error)) from None

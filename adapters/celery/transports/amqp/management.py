"""RabbitMQ's management API, which is optional. We only read from it. Its figures are several seconds old."""

import http.client
import json
import re
import ssl
from base64 import b64encode
from contextlib import closing
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, NamedTuple, Self
from urllib.parse import quote, unquote, urlsplit

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress
from watchbill.core.errors import UnreachableError
from watchbill.core.masking.redaction import redact

LAG = 6  # seconds; RabbitMQ collects its figures every 5
TIMEOUT = 3
MAX_BYTES = 32 << 20
_COLUMNS = (
    "name,type,exclusive,auto_delete,arguments,effective_policy_definition,consumers,messages,"
    "messages_unacknowledged,head_message_timestamp,message_stats.deliver_get"
)
# Celery's queues for native delayed delivery, remote control, events and broadcasts, and the broker's own.
_NOT_FOR_JOBS = re.compile(r"(^|_)celery_delayed_\d+$|\.pidbox$|^(celeryev|bcast|amq)\.")


class Listed(NamedTuple):
    """A queue. A figure is None until RabbitMQ has collected it."""

    for_jobs: bool
    consumers: int | None
    messages: int | None
    unacked: int | None
    delivered: int  # a running total
    head_stamp: int | None  # of its next message, or of an older one that a worker has not acknowledged
    by_priority: bool
    dead_letters_to: tuple[str, str | None] | None  # exchange and routing key


def is_for_jobs(queue: str) -> bool:
    return not _NOT_FOR_JOBS.search(queue)


@dataclass(frozen=True)
class Management:
    """Every method raises an UnreachableError that names the cause."""

    url: str  # without credentials
    vhost: str
    user: str
    password: Any = field(repr=False)
    ca_file: str | None = None

    @classmethod
    def at(cls, url: str, broker: AmqpAddress) -> Self:
        """A URL with no user takes the broker's."""
        parts, server = urlsplit(url), broker.servers[0]
        path = parts.path.rstrip("/").removesuffix("/api")
        user = unquote(parts.username or "")
        password = unquote(parts.password or "") if user else server.password
        ca_file = server.tls.get("ca_certs") if isinstance(server.tls, dict) else None
        bare = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        return cls(bare, broker.vhost, user or server.user, password, ca_file)

    def queues(self) -> dict[str, Listed]:
        """All of the vhost's. One that only collects dead letters is not for jobs: they stay there by design."""
        rows = self._get(f"queues/{quote(self.vhost, safe='')}?columns={_COLUMNS}")
        try:
            found = {row["name"]: _listed(row) for row in rows}
            for name in self._dead_letter_queues(found) & found.keys():
                found[name] = found[name]._replace(for_jobs=bool(found[name].consumers))
        except (TypeError, LookupError, AttributeError):
            raise self._error("its answer is not RabbitMQ's.") from None
        return found

    def dead_letter_target(self, queue: str) -> tuple[str, str | None] | None:
        """The exchange and routing key for a queue's rejected messages, by its arguments or else by a policy."""
        row = self._get(f"queues/{quote(self.vhost, safe='')}/{quote(queue, safe='')}?columns={_COLUMNS}")
        return _listed(row).dead_letters_to

    def alarms(self) -> list[str]:
        """What each node in alarm is short of, such as "memory on rabbit@mq1"."""
        found = self._get("health/checks/alarms", also=HTTPStatus.SERVICE_UNAVAILABLE)
        try:
            return [f"{each['resource']} on {each['node']}" for each in found.get("alarms", ())]
        except (TypeError, LookupError, AttributeError):
            raise self._error("its answer is not RabbitMQ's.") from None

    def _dead_letter_queues(self, queues: dict[str, Listed]) -> set[str]:
        # A queue that dead-letters into itself or into the ones for jobs is a way to delay, as Celery's own are.
        targets = {each.dead_letters_to for each in queues.values() if each.for_jobs and each.dead_letters_to}
        names = {key for exchange, key in targets if key and not exchange}
        if any(exchange for exchange, _ in targets):
            for each in self._get(f"bindings/{quote(self.vhost, safe='')}?columns=source,destination,routing_key"):
                ways = {(each["source"], None), (each["source"], each["routing_key"])}
                anything = each["routing_key"] in ("", "#") and each["source"] in {source for source, _ in targets}
                if each["source"] and (ways & targets or anything):
                    names.add(each["destination"])
        return {name for name in names if name in queues and not queues[name].dead_letters_to}

    def _get(self, path: str, also: int = HTTPStatus.OK) -> Any:
        """Directly and with no redirects, so that the password goes to this host alone."""
        parts = urlsplit(self.url)
        password = self.password() if callable(self.password) else self.password
        headers = {"Authorization": "Basic " + b64encode(f"{self.user}:{password}".encode()).decode()}
        try:
            with closing(self._connection(parts.scheme, parts.netloc)) as connection:
                connection.request("GET", f"{parts.path}/api/{path}", headers=headers)
                answer = connection.getresponse()
                body = answer.read(MAX_BYTES + 1)
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise self._error(f"{redact(str(error) or type(error).__name__, [password])[:200]}.") from None
        if answer.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise self._error(f"it refused {self.user}. Check the password, and give the user the tag monitoring.")
        if answer.status not in (HTTPStatus.OK, also):
            raise self._error(f"it answered {answer.status}. Check the address, and that it has the vhost.")
        if len(body) > MAX_BYTES:
            raise self._error(f"its answer is over {MAX_BYTES >> 20} MB.")
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise self._error("its answer is not RabbitMQ's.") from None

    def _connection(self, scheme: str, host: str) -> http.client.HTTPConnection:
        if scheme == "http":
            return http.client.HTTPConnection(host, timeout=TIMEOUT)
        context = ssl.create_default_context()
        if self.ca_file:
            context.load_verify_locations(self.ca_file)
        return http.client.HTTPSConnection(host, timeout=TIMEOUT, context=context)

    def _error(self, reason: str) -> UnreachableError:
        return UnreachableError(f"Cannot reach RabbitMQ's management API at {self.url}: {reason}")


def _listed(row: dict[str, Any]) -> Listed:
    # Where it has nothing to say, RabbitMQ writes an empty list or text in place of an object or a number.
    arguments, policy, stats = (
        row.get(key) or {} for key in ("arguments", "effective_policy_definition", "message_stats")
    )
    settings = {**policy, **{name.removeprefix("x-"): value for name, value in arguments.items()}}
    consumers, messages, unacked, stamp = (
        value if isinstance(value := row.get(key), int) else None
        for key in ("consumers", "messages", "messages_unacknowledged", "head_message_timestamp")
    )
    # `rpc://` results wait in queues that delete themselves.
    temporary = row.get("exclusive") or row.get("auto_delete") or "x-expires" in arguments
    for_jobs = is_for_jobs(row["name"]) and not temporary and row.get("type") != "stream"
    exchange = settings.get("dead-letter-exchange")
    target = None if exchange is None else (exchange, settings.get("dead-letter-routing-key"))
    delivered, by_priority = stats.get("deliver_get") or 0, "max-priority" in settings
    return Listed(for_jobs, consumers, messages, unacked, delivered, stamp, by_priority, target)

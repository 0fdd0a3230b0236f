"""Keeping revocations in Redis. Celery keeps them in worker memory, which a held job outlives."""

import contextlib
import itertools
import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from celery.app.control import Control
from celery.utils.functional import maybe_list
from celery.worker import state
from celery.worker.control import Panel
from kombu.exceptions import KombuError
from redis import RedisError

from watchbill.adapters.celery.messages import headers_of
from watchbill.adapters.celery.transports.amqp.address import address_of, uses_amqp
from watchbill.adapters.celery.transports.amqp.link import AmqpLink
from watchbill.core.errors import UnreachableError
from watchbill.core.ledger import Holds

log = logging.getLogger("watchbill.worker")

_STAMP = "stamp:"  # a revoked stamp is recorded beside the ids
_PAGE = 50


def remember_revocations(holds: Holds) -> None:
    """Have Celery's commands record what they hear, and answer with what has been recorded."""

    def by_id(arguments: dict[str, Any]) -> None:
        record(holds, maybe_list(arguments.get("task_id")) or ())

    def by_stamp(arguments: dict[str, Any]) -> None:
        stamps = arguments["headers"]
        names = _names(dict(pair.split("=")[:2] for pair in stamps) if isinstance(stamps, list) else stamps)
        record(holds, names)
        # By id too, which lasts for as long as the job is held.
        record(holds, list(_held_with(holds, names)))

    def exchange(arguments: dict[str, Any]) -> None:
        record(holds, arguments.get("revoked") or ())
        state.revoked.update([id for id in holds.revoked(state.REVOKES_MAX) if not id.startswith(_STAMP)])

    def command(before: Any, stock: Any, panel: Any, **arguments: Any) -> Any:
        try:
            before(arguments)
        except RedisError as error:
            log.warning("Cannot record a revocation: %s", error)
        return stock(panel, **arguments)

    for before, names in [
        (by_id, ("revoke", "terminate")),
        (by_stamp, ("revoke_by_stamped_headers",)),
        (exchange, ("hello", "revoked", "dump_revoked")),
    ]:
        for name in names:
            Panel.data[name] = partial(command, before, Panel.data[name])


def record(holds: Holds, ids: Iterable[Any]) -> None:
    holds.revoke([str(id) for id in ids], state.REVOKE_EXPIRES)


def has_revoked_stamp(holds: Holds, stamps: Mapping[str, Any]) -> bool:
    return any(holds.is_revoked(name) for name in _names(stamps))


def learn_from_neighbours(app: Any, hostname: str, holds: Holds) -> None:
    """Celery's mingle. It takes a second, so it is skipped where all the other nodes are supervisors."""
    control = Control(app)  # one of its own, since it keeps a reply queue that forks must not share
    control.mailbox.producer_pool = None
    try:
        with _to_neighbours(app, hostname, control.mailbox.exchange.name) as connection:
            if connection is None:
                return
            replies = control.broadcast("hello", {"from_node": hostname}, connection=connection, reply=True)
        for answer in (answer for reply in replies or () for answer in reply.values()):
            if isinstance(answer, dict):
                record(holds, answer.get("revoked") or ())
    except (RedisError, KombuError, UnreachableError) as error:  # a full Redis, say, whose backlog must still drain
        log.warning("Cannot ask other workers for their revocations: %s", error)


@contextlib.contextmanager
def _to_neighbours(app: Any, hostname: str, exchange: str) -> Iterator[Any]:
    """A connection on which no call waits for long, or None if there is known to be nobody to ask."""
    if uses_amqp(app):
        with contextlib.closing(AmqpLink(address_of(app))) as link, link.talking():
            link.socket.settimeout(2)  # a memory alarm blocks whoever publishes
            yield link.connection
    else:
        with app.connection_for_write(transport_options={"socket_timeout": 5}) as connection:
            bound = connection.default_channel.get_table(exchange)
            yield None if all(queue.startswith(("watchbill-", f"{hostname}.")) for *_, queue in bound) else connection


def _names(stamps: Mapping[str, Any]) -> set[str]:
    return {
        _STAMP + json.dumps([header, value], default=str)
        for header, values in stamps.items()
        for value in (values if isinstance(values, list | tuple) else [values])
        if value is not None
    }


def _held_with(holds: Holds, names: set[str]) -> Iterator[str]:
    for queue in holds.queues():
        for offset in itertools.count(0, _PAGE):
            if not (page := holds.page(queue, offset, _PAGE)):
                break
            for held in holds.items([job.id for job in page]):
                with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
                    headers = headers_of(held.item)
                    if names & _names({name: headers["stamps"].get(name) for name in headers["stamped_headers"]}):
                        yield headers["id"]

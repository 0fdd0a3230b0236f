"""Listing a keyed job whose whole worker died, on the user's own workers, where no claim records it.

The job leaves a receipt with its key. If its owner goes silent, any Watchbill worker lists it from that.
"""

import json

from watchbill.core.job import JobInfo
from watchbill.core.ledger import Failure
from watchbill.core.policies.verdicts import Receipt
from watchbill.core.services import Services

_LOST = "Its worker went silent for a whole lease."


def receipt_for(services: Services, queue: str, key: str, item: bytes, info: JobInfo, tags: tuple[str, ...]) -> Receipt:
    head = {"queue": queue, "list": key, "id": info.id, "name": info.name, "retries": info.retries, "tags": tags}
    return Receipt(_place(services), json.dumps(head).encode() + b"\n" + item)


def list_orphans(services: Services) -> None:
    listed: list[str] = []
    while found := services.guards.orphans(_place(services), listed):
        for _token, key, receipt in found:
            text, _, item = receipt.partition(b"\n")
            head = json.loads(text)
            info, failure = JobInfo(head["id"], head["name"], retries=head["retries"]), _failure(key)
            services.failed.add(head["queue"], head["list"], item, info, failure, tuple(head["tags"]))
        listed = [token for token, _, _ in found]


def _failure(key_in_doubt: str) -> Failure:
    if key_in_doubt:
        return Failure("in_doubt", "InDoubt", f"{_LOST} Nobody knows whether it took effect.", key=key_in_doubt)
    return Failure("crashed", "HostLost", _LOST)


def _place(services: Services) -> str:
    return f"{services.ledger.broker.adapter}:{services.connection}"

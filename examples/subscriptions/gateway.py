"""Stands in for a card gateway. It does not deduplicate: every call that it accepts is a line in charges.log."""

import time
from pathlib import Path

LOG = Path("charges.log")


class CardDeclinedError(Exception):
    pass


def charge(subscription_id: int, reference: str | None) -> str:
    if subscription_id == 13:
        raise CardDeclinedError
    time.sleep(0.1)
    with LOG.open("a") as log:
        log.write(f"{reference}\n")
    return f"receipt-{subscription_id}"

"""The synthetic jobs. They only sleep, and take only numbers, so that a worker which knows them is none the weaker."""

import time
from collections.abc import Callable

MAX_SECONDS = 3600


class RehearsedOutageError(ConnectionError):
    """What a synthetic job raises in place of a downstream that is away."""


def name_of(job: Callable[..., None]) -> str:
    return f"{__name__}.{job.__name__}"


def work(seconds: float) -> None:
    time.sleep(min(seconds, MAX_SECONDS))


def bulk(seconds: float) -> None:
    """The slow class of the head-of-line shape: the same work under another name."""
    work(seconds)


def call(seconds: float, down_until: float) -> None:
    """A call to a downstream that fails until the given time."""
    work(seconds)
    if time.time() < down_until:
        raise RehearsedOutageError("This failure is part of `watchbill load outage`.")

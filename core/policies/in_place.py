"""Guarding code that no Watchbill worker manages: a step, a direct call, a job on a stock worker.

Nobody can hold such code in Redis, so it waits where it is.
"""

import contextlib
import logging
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace

from redis import RedisError

from watchbill.core.errors import UnreachableError
from watchbill.core.policies.current import Guarding, current, running
from watchbill.core.policies.verdicts import (
    Call,
    Duplicate,
    Ending,
    Refused,
    RefusedError,
    Run,
    Verdict,
    Wait,
    ending_of,
)
from watchbill.core.process.loop import Loop
from watchbill.core.redis.outage import cause, will_pass

log = logging.getLogger("watchbill.policies")

LEASE = 10


class InPlace:
    """One guarded run. `patience` is how many seconds to wait for Redis; None is as long as it takes."""

    def __init__(self, guards: Guarding, call: Call, patience: float | None = None) -> None:
        token, self._outer = uuid.uuid4().hex, current()
        # Inside a job it lives and dies with that job. Otherwise it is its own owner.
        owner, parent = (self._outer.call.owner, self._outer.call.token) if self._outer else (token, None)
        self._guards, self._patience = guards, patience
        self._call = replace(call, token=token, owner=owner, parent=parent)
        self._key: str | None = None
        self._warned = False
        self.duplicate: Duplicate | None = None
        self.result: bytes | None = None
        self.ending: Ending = "success"

    def admission(self) -> Iterator[float]:
        """Yields seconds to sleep until the code may run, or `duplicate` is set. Raises RefusedError."""
        pause, answered_at = 0.01, time.monotonic()
        while True:
            verdict: Verdict | None = None
            try:
                verdict, answered_at = self._guards.admit(self._call), time.monotonic()
            except RedisError as error:
                self._wait_or_raise(
                    error, answered_at, "The code did not run, since its idempotency key could not be taken"
                )
            if isinstance(verdict, Refused):
                key = f" The key is {verdict.failure.key}" if verdict.failure.key else ""
                raise RefusedError(verdict.failure.error + key, verdict.failure)
            if isinstance(verdict, Run):
                self._key = verdict.key
                return
            if isinstance(verdict, Duplicate):
                self.duplicate = verdict
                return
            if isinstance(verdict, Wait):
                self._refuse_to_wait_for_ourselves(verdict)
            yield pause
            pause = min(pause * 2, 0.5)

    def wait(self) -> None:
        for pause in self.admission():
            time.sleep(pause)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Run the code inside this, and set `result` before leaving."""
        renewal = None if self._outer else Loop("Renewing a key", self._keep_alive).start(delay=1)
        try:
            with running(self._guards, self._call, self._key):
                yield
        except BaseException as error:
            self.ending = ending_of(error)
            raise
        finally:
            try:
                self._settle()
            finally:
                if renewal:
                    renewal.stop()

    def _keep_alive(self) -> float:
        self._guards.keep_alive(self._call.owner, LEASE)
        return 1

    def _settle(self) -> None:
        began = time.monotonic()
        try:
            while True:
                try:
                    self._guards.settle(self._call, self.ending, self.result)
                    return
                except RedisError as error:
                    self._wait_or_raise(
                        error, began, f"How {self._call.name} ended was not recorded, so its key is in doubt"
                    )
                time.sleep(0.2)
        except UnreachableError as error:
            log.error("%s", error)  # the code has run, and its caller must learn how that went

    def _wait_or_raise(self, error: RedisError, since: float, consequence: str) -> None:
        if not will_pass(error) or (self._patience is not None and time.monotonic() - since > self._patience):
            raise UnreachableError(f"{consequence} ({cause(error)}).") from None
        if not self._warned:
            self._warned = True
            log.warning("%s is waiting for Redis (%s)", self._call.name, cause(error))

    def _refuse_to_wait_for_ourselves(self, wait: Wait) -> None:
        for around in self._outer.stack() if self._outer else ():
            if around.key and wait.gate == f"key:{around.key}":
                raise RefusedError(f"{around.call.name} holds the key {around.key}, so a step in it needs another key.")

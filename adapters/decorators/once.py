"""`with watchbill.once(key):`, which guards one step of a job."""

import sys
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Literal

from watchbill.adapters.decorators.context_lookup import find_context, find_rules, redis_wait_limit
from watchbill.adapters.decorators.decorators import checked
from watchbill.core.errors import ConfigError
from watchbill.core.policies.current import current_job
from watchbill.core.policies.in_place import InPlace
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.skipping import Skip, can_skip
from watchbill.core.policies.verdicts import Call, RefusedError


class once:
    """Run a block at most once to its end for `key`. If that has happened, the block is skipped.

    `skipped` says afterwards whether it was. A block that was cut off raises RefusedError the next time,
    unless on_doubt is "rerun".
    """

    def __init__(self, key: str, *, ttl: float | str = "1d", on_doubt: Literal["fail", "rerun"] = "fail") -> None:
        if not isinstance(key, str) or not key:
            raise ConfigError("watchbill.once needs a key: text that is not empty.")
        self._policy = Policy(**checked("once", idempotency_ttl=ttl, on_doubt=on_doubt), idempotency_key=lambda: key)
        self._skip: Skip | None = None
        self._held: AbstractContextManager[None] | None = None
        self.skipped = False

    def __enter__(self) -> Literal[True]:
        context, job = find_context(), current_job()
        id, name = (job.call.id, job.call.name) if job else (context.id, context.name or "a step")
        call = Call("", "", id, name, self._policy, lambda: None, (), {}, retries=1)
        guard = InPlace(find_rules(context).guards, call, redis_wait_limit(context))
        guard.wait()
        self.skipped = guard.duplicate is not None
        if not self.skipped:
            self._held = guard.held()
            self._held.__enter__()
            return True
        done = RefusedError("This step is done, and can be skipped only in a plain `with watchbill.once(key):`.")
        if not can_skip():
            raise done
        self._skip = Skip(done)
        self._skip.arm(sys._getframe(1))
        return True

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        held, skip, self._held, self._skip = self._held, self._skip, None, None
        if skip:
            return skip.swallows(error)
        return bool(held and held.__exit__(kind, error, traceback))

"""Idempotency keys in this process's memory, for users' tests and eager mode. Limits and budgets do not apply."""

import math
import threading
import time
from dataclasses import dataclass
from typing import Literal

from watchbill.core.policies.keys import KeyBuildError, Values
from watchbill.core.policies.verdicts import MISMATCH, Call, Duplicate, Ending, Refused, Run, Verdict, Wait


@dataclass
class _Record:
    state: Literal["running", "done", "doubt"]
    id: str
    ttl: float
    fingerprint: str | None
    result: bytes | None = None
    until: float = math.inf


class MemoryGuards:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._records: dict[str, _Record] = {}
        self._held: dict[str, str] = {}

    def admit(self, call: Call) -> Verdict:
        policy, values = call.policy, Values(call.func, call.args, call.kwargs, call.dispatched_at)
        try:
            if policy.without_overlapping is not None:
                values.key(policy.without_overlapping)  # a lock that production could not build should fail the test
            if policy.idempotency_key is None:
                return Run()
            key = values.key(policy.idempotency_key)
            fingerprint = values.fingerprint() if policy.on_mismatch == "fail" else None
        except KeyBuildError as error:
            return Refused.because(type(error).__name__, str(error))
        with self._lock:
            if (record := self._records.get(key)) and record.until > time.time():
                if record.fingerprint and fingerprint and record.fingerprint != fingerprint:
                    return MISMATCH
                if record.state == "done":
                    return Duplicate(record.result, record.id == call.id)
                if record.state == "running":
                    return Wait("idempotency", f"key:{key}")
                if policy.on_doubt != "rerun":
                    return Refused.in_doubt(key)
            self._records[key] = _Record("running", call.id, policy.idempotency_ttl, fingerprint)
            self._held[call.token] = key
            return Run(key)

    def settle(self, call: Call, ending: Ending, result: bytes | None = None) -> str | None:
        with self._lock:
            if (key := self._held.pop(call.token, None)) is None:
                return None
            record = self._records[key]
            if ending == "success":
                record.state, record.result, record.until = "done", result, time.time() + record.ttl
            elif ending == "error" or call.policy.on_doubt == "rerun":
                del self._records[key]
            else:
                record.state = "doubt"
                return key
            return None

    def decide(self, key: str, happened: bool) -> None:
        with self._lock:
            if (record := self._records.get(key)) and record.state == "doubt":
                record.state, record.until = "done", time.time() + record.ttl if happened else 0

    def keep_alive(self, owner: str, seconds: float) -> None:
        """Holders die with the process that has the keys, so there is nothing to keep."""

    def spend(self, call: Call) -> bool:
        return True

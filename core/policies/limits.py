"""The config's downstreams and budgets as the scripts take them, and the gates that they put jobs behind.

A gate is `key:KEY`, `overlap:LOCK`, `downstream:NAME` or `budget:DOWNSTREAM:JOB` (no name for the service's budget).
With `per`, each value has the gate `downstream/DIGEST:NAME`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

from watchbill.core.config import Config
from watchbill.core.config.jobs import Downstream, RetryBudget
from watchbill.core.figures import seconds
from watchbill.core.job import HoldReason
from watchbill.core.policies.keys import Values
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.values import gate_of, value_of

Spec = dict[str, Any]

_REASONS: dict[str, HoldReason] = {
    "key": "idempotency",
    "overlap": "overlap",
    "downstream": "downstream",
    "budget": "retry_budget",
}


class Opening(NamedTuple):
    room: int
    opens_in: float | None  # seconds until time alone makes more room
    now: float
    max_hold: float | None


@dataclass(frozen=True, slots=True)
class DownstreamUse:
    name: str
    running: int
    concurrency: int | None
    rate_per_s: float | None  # the limit
    started: int | None  # jobs that started within the rate's window
    rate_jobs: int | None  # how many may
    gate: str  # Holds.waiting_at(gate) counts the jobs that wait for it
    per: str | None = None  # the limits are for each value, and `running` is of all values

    @property
    def binds(self) -> str:
        """The limits that have no room now, in words."""
        full = []
        if not self.per and self.concurrency and self.running >= self.concurrency:
            full.append(f"concurrency {self.concurrency:,}")
        if not self.per and self.rate_jobs and self.rate_per_s and (self.started or 0) >= self.rate_jobs:
            full.append(f"rate {self.rate_jobs:,} in {seconds(self.rate_jobs / self.rate_per_s)}")
        return " and ".join(full)


@dataclass(frozen=True, slots=True)
class BudgetUse:
    downstream: str | None  # None is the service-wide budget
    ratio: float
    min_per_second: float
    available: float  # retries that could start now, all job classes together
    first_attempts: int  # these three count the last whole minute and the present one
    retries: int
    refused: int


def reason_of(gate: str) -> HoldReason:
    return _REASONS[gate.partition(":")[0].partition("/")[0]]


def _gate(name: str, downstream: Downstream) -> Spec:
    spec: Spec = {"gate": f"downstream:{name}"}
    if downstream.concurrency:
        spec["concurrency"] = downstream.concurrency
    if rate := downstream.rate:
        spec["starts"] = max(1, int(rate.jobs))
        window = spec["starts"] / rate.per_second
        # A job reaches the downstream a moment after it is admitted, and that moment varies.
        spec["window"] = window + min(0.02, window / 50)
    return spec


def _budget(scope: str, budget: RetryBudget) -> Spec:
    return {
        "scope": scope,
        "gate": f"budget:{quote(scope, safe='')}:",
        "ratio": budget.ratio,
        "floor": budget.min_per_second,
        "max_hold": budget.max_hold if budget.when_spent == "hold" else 0,
    }


class Limits:
    def __init__(self, config: Config | None) -> None:
        self._downstreams = config.downstreams if config else {}
        self.all_gates = {name: _gate(name, downstream) for name, downstream in self._downstreams.items()}
        budgets = {name: downstream.retry_budget for name, downstream in self._downstreams.items()}
        budgets[""] = config.retry_budget if config else None
        self.all_budgets = {scope: _budget(scope, budget) for scope, budget in sorted(budgets.items()) if budget}

    def unknown(self, policy: Policy) -> str | None:
        return next((name for name in policy.uses if name not in self.all_gates), None)

    def gates(self, policy: Policy, values: Values) -> list[Spec]:
        """Raises KeyBuildError if the lock's name cannot be built."""
        gates: list[Spec] = []
        if policy.without_overlapping is not None:
            gates.append({"gate": f"overlap:{values.key(policy.without_overlapping)}", "concurrency": 1})
        for name in (name for name in dict.fromkeys(policy.uses) if name in self.all_gates):
            if per := self._downstreams[name].per:
                value = value_of(per, values, policy.masker)
                gates.append(self.all_gates[name] | {"gate": gate_of(name, value), "value": value})
                gates.append({"gate": self.all_gates[name]["gate"]})  # with no limit, to count the running jobs
            else:
                gates.append(self.all_gates[name])
        return gates

    def budgets(self, policy: Policy) -> list[Spec]:
        return [self.all_budgets[scope] for scope in dict.fromkeys([*policy.uses, ""]) if scope in self.all_budgets]

    def downstream_use(self, name: str, running: int, started: int) -> DownstreamUse:
        downstream, spec = self._downstreams[name], self.all_gates[name]
        rate, in_window = (downstream.rate.per_second, started) if downstream.rate else (None, None)
        limits = downstream.concurrency, rate, in_window, spec.get("starts")
        return DownstreamUse(name, running, *limits, spec["gate"], downstream.per)

    def behind(self, gate: str) -> Spec:
        """What shuts a gate. Nothing does once its table has left the config."""
        kind, _, rest = gate.partition(":")
        if kind == "key":
            return {"key": rest}
        if kind == "overlap":
            return {"limit": {"gate": gate, "concurrency": 1}}
        downstream = self._downstreams.get(rest) if kind.startswith("downstream") else None
        if downstream and bool(downstream.per) == ("/" in kind):
            return {"limit": self.all_gates[rest] | {"gate": gate}, "name": rest}
        for budget in self.all_budgets.values():
            if gate.startswith(budget["gate"]):
                return {"budget": budget, "name": gate.removeprefix(budget["gate"])}
        return {}

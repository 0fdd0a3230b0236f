"""The fleet-wide guards around an attempt: its key, its overlap lock, its downstreams' limits and the retry budget."""

import json
import logging
from typing import Any, NamedTuple

from redis import RedisError

from watchbill.core.config import Config
from watchbill.core.ledger.failed import Failure
from watchbill.core.policies.keys import KeyBuildError, Values
from watchbill.core.policies.limits import BudgetUse, DownstreamUse, Limits, Opening, Spec, reason_of
from watchbill.core.policies.values import value_of
from watchbill.core.policies.verdicts import MISMATCH, Call, Duplicate, Ending, Refused, Run, Verdict, Wait
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.redis.store import Store

log = logging.getLogger("watchbill.policies")

MAX_RESULT = 1024 * 1024

_NAMES = "admit settle keep_alive resolve_doubt look share_limits spend usage orphans drop_orphan"
_SCRIPTS = {
    name: Script(*(lua(__package__, part) for part in ("shared", "budget", "results", "grants", name)))
    for name in _NAMES.split()
}


class Orphan(NamedTuple):
    """A job that a silent owner left behind, and that is not in the failed list yet."""

    place: str
    token: str
    key: str  # the key in doubt, if any
    head: bytes  # the first line of its receipt; empty if that is gone


def _whose(call: Call, limits: list[Spec], gate: str) -> str | None:
    """Jobs take turns at a limit or a lock. A retry budget goes by how long each has waited."""
    per_values = {limit["gate"]: limit.get("value") for limit in limits}
    if gate in per_values and (template := call.policy.fair_by):
        return value_of(template, Values(call.func, call.args, call.kwargs), call.policy.masker)
    return per_values.get(gate)


class Guards:
    """Every method may raise RedisError, and may then be called again."""

    def __init__(self, store: Store, config: Config | None) -> None:
        self.store = store
        self.limits = Limits(config)
        self.channel = store.key("guards", "gates", store.endpoint.db)  # channels are shared by all databases
        self._prefix = store.key("guards") + ":"

    def admit(self, call: Call) -> Verdict:
        """Take everything that the attempt needs, or nothing."""
        try:
            request = self._request(call)
        except KeyBuildError as error:
            return Refused.because(type(error).__name__, str(error))
        if unknown := self.limits.unknown(call.policy):
            return Refused.because("ConfigError", f"The job uses {unknown!r}, which is not in [downstreams].")
        try:
            answer, *details = self._run("admit", json.dumps(request), call.receipt.data if call.receipt else b"")
        except RedisError:
            if request["granted"]:
                raise
            return Run()  # it came only to add to the budget
        if answer == b"run":
            return Run(request.get("key"))
        if answer == b"wait":
            gate, since = (each.decode() for each in details)
            return Wait(reason_of(gate), gate, since=float(since), value=_whose(call, request["gates"], gate))
        if answer == b"done":
            result, done_by, evicted = details
            if evicted:
                log.warning("%s %s is a duplicate, and gets None: the result was evicted for room.", call.name, call.id)
            return Duplicate(result, done_by == call.id.encode())
        if answer == b"spent":
            return Refused(Failure("budget_spent", "BudgetSpent", "The retry budget had no room for this retry."))
        return Refused.in_doubt(request["key"]) if answer == b"doubt" else MISMATCH

    def settle(self, call: Call, ending: Ending, result: bytes | None = None) -> str | None:
        """Give back what `admit` took. Returns the key that is now in doubt, if any."""
        if ending != "cut_off" and not self._granted(call):
            return None
        kept = [] if result is None or len(result) > MAX_RESULT else [result]
        return self._end(call.token, ending, *kept)

    def settle_lost(self, token: str) -> str | None:
        """Settle for a holder that died, and for any step that it was in. Returns the key in doubt, if any."""
        return self._end(token, "cut_off")

    def keep_alive(self, owner: str, seconds: float) -> None:
        """What `owner` holds stays its own for this long. What silent owners hold is given back."""
        self._run("keep_alive", owner, seconds)

    def reap(self) -> None:
        self._run("keep_alive")

    def orphans(self, place: str) -> list[Orphan]:
        """Some from `place`, and some from every other."""
        rows = self._run("orphans", place)
        return [Orphan(at.decode(), token.decode(), key.decode(), head) for at, token, key, head in rows]

    def receipt(self, orphan: Orphan) -> bytes | None:
        found: bytes | None = self.store.redis.get(f"{self._prefix}receipt:{orphan.token}")
        return found

    def drop_orphan(self, orphan: Orphan) -> bool:
        """False if another worker has already."""
        return bool(self._run("drop_orphan", orphan.place, orphan.token))

    def evicted_results(self) -> int:
        return int(self.store.redis.hget(f"{self._prefix}results:totals", "evicted") or 0)

    def decide(self, key: str, happened: bool, id: str | None = None) -> bool:
        """A person's decision on a key in doubt, made about the failed job `id`. True if the key is now done."""
        return bool(self._run("resolve_doubt", key, int(happened), id or ""))

    def spend(self, call: Call) -> bool:
        """Pay for one retry inside a running job. False if a budget has no room."""
        budgets = self.limits.budgets(call.policy)
        return not budgets or bool(self._run("spend", json.dumps(budgets), call.name))

    def look(self, gate: str, waiting: int) -> Opening:
        """How many of the jobs that wait at a gate could pass now."""
        question = self.limits.behind(gate)
        room, opens_in, now = self._run("look", gate, waiting, json.dumps(question))
        max_hold = question.get("budget", {}).get("max_hold")
        return Opening(room, None if opens_in is None else float(opens_in), float(now), max_hold)

    def share_limits(self, seconds: int) -> None:
        if gates := self.limits.all_gates:
            self._run("share_limits", seconds, *(part for name in gates for part in (name, json.dumps(gates[name]))))

    def downstreams(self) -> list[DownstreamUse]:
        gates = self.limits.all_gates
        rows, _ = self._run("usage", json.dumps(list(gates.values())), "[]") if gates else ([], [])
        return [self.limits.downstream_use(name, *row) for name, row in zip(gates, rows, strict=True)]

    def budgets(self) -> list[BudgetUse]:
        budgets = list(self.limits.all_budgets.values())
        _, rows = self._run("usage", "[]", json.dumps(budgets)) if budgets else ([], [])
        return [
            BudgetUse(budget["scope"] or None, budget["ratio"], budget["floor"], float(left), *counts)
            for budget, (left, *counts) in zip(budgets, rows, strict=True)
        ]

    def _granted(self, call: Call) -> bool:
        """Whether an admission leaves a record that must be settled."""
        return call.policy.guarded or (call.charged and bool(self.limits.budgets(call.policy)))

    def _request(self, call: Call) -> dict[str, Any]:
        policy, values = call.policy, Values(call.func, call.args, call.kwargs, call.dispatched_at)
        gates = self.limits.gates(policy, values)
        budgets = [] if call.parent else self.limits.budgets(policy)
        names = [gate["gate"] for gate in gates] + [f"{b['gate']}{call.name}" for b in budgets if call.charged]
        request = {
            "token": call.token,
            "owner": call.owner,
            "lease": call.lease,
            "parent": call.parent,
            "place": call.receipt and call.receipt.place,
            "id": call.id,
            "name": call.name,
            "granted": self._granted(call),
            "first": call.retries == 0 and not call.charged,
            "charged": call.charged,
            "since": call.since,
            "woken_from": call.woken_from,
            "gates": gates,
            "budgets": budgets,
            "ahead": {} if call.woken_from else {name: call.waiting_at(name) for name in names},
        }
        if policy.idempotency_key is not None:
            request["key"] = values.key(policy.idempotency_key)
            request["ttl"], request["on_doubt"] = policy.idempotency_ttl, policy.on_doubt
            request["fingerprint"] = values.fingerprint() if policy.on_mismatch == "fail" else None
        return {name: value for name, value in request.items() if value is not None}

    def _end(self, token: str, ending: Ending, *result: bytes) -> str | None:
        key = self._run("settle", token, ending, *result)
        return str(key.decode()) if key else None

    def _run(self, script: str, *args: bytes | str | float) -> Any:
        return _SCRIPTS[script](self.store.redis, self._prefix, self.channel, *args)

"""Wakes the jobs that are held behind gates, as soon as there is room for them."""

import contextlib
import time
from collections.abc import Callable

from redis.client import PubSub
from redis.exceptions import NoPermissionError

from watchbill.core.fleet.election import Election, Role
from watchbill.core.ledger import Holds
from watchbill.core.policies.guards import Guards
from watchbill.core.process.loop import Loop, next_second
from watchbill.core.redis.store import Store

BEAT = 1.0
SOON = 0.01  # a hold is written just after it is announced
AGAIN = 0.5  # a woken job may be revoked, or sit in a paused queue, and never use its room
SAFETY = 5.0  # in case an announcement was lost
BATCH = 100


class GateOpener:
    """Every worker runs one. One at a time opens a ledger's gates, so a freed permit costs the same in any fleet."""

    def __init__(self, holds: Holds, guards: Guards, on_wake: Callable[[], object] | None = None) -> None:
        self._holds, self._guards, self._on_wake = holds, guards, on_wake
        # On the ledger's own Redis, since a store may serve several ledgers that have the same prefix.
        ledger, store = holds.ledger, guards.store
        if store.endpoint != ledger.address.endpoint:
            store = Store(ledger.address.endpoint, ledger.namespace)
        self._election = Election(store, f"gates {ledger.prefix}")

    def lead(self, loop: Loop) -> float:
        """A step of `loop`: if elected, open gates until that ends or the loop is stopped."""
        if self._election.claim() == Role.LEADER:
            self._open_gates(loop)
        if loop.stopped:
            self._election.resign()
        return BEAT

    def look(self, gate: str) -> float | None:
        """Wake as many as the gate has room for. Returns the seconds until the next look, if jobs wait there."""
        waiting, first = self._holds.waiting_at(gate)
        if first is None:
            self._holds.wake(gate, 0, 0)  # takes an empty gate off the list
            return None
        opening = self._guards.look(gate, waiting)
        room, times = opening.room, [SAFETY, opening.opens_in]
        if opening.max_hold is not None:
            # Those that have waited too long are woken to be refused, and so go to the failed list.
            overdue_in = first + opening.max_hold - opening.now
            room += self._holds.held_since(gate, opening.now - opening.max_hold) if overdue_in <= 0 else 0
            times.append(overdue_in)
        check_in = max(SOON, min(each for each in [*times, AGAIN if room else None] if each is not None))
        if self._holds.wake(gate, room, check_in) and self._on_wake:
            self._on_wake()
        return check_in

    def _open_gates(self, loop: Loop) -> None:
        with self._guards.store.redis.pubsub() as pubsub:
            pubsub.subscribe(self._guards.channel)
            pause, beat_at, sweep_at, any_held = SOON, 0.0, 0.0, False
            while not loop.stopped:
                if time.monotonic() >= beat_at:
                    if self._election.claim() != Role.LEADER:
                        return
                    if any_held:
                        self._guards.reap()
                    beat_at = next_second(time.monotonic())
                if time.monotonic() >= sweep_at:
                    due_in = self._sweep()
                    any_held, pause = due_in is not None, min(pause * 2, BEAT)
                    sweep_at = min(beat_at, time.monotonic() + (pause if due_in is None else min(pause, due_in)))
                if gates := self._listen(pubsub, min(beat_at, sweep_at) - time.monotonic()):
                    for gate in filter(None, gates):
                        if self._holds.waiting_at(gate)[0]:
                            self.look(gate)
                    pause, sweep_at = SOON, min(sweep_at, time.monotonic() + SOON)

    def _listen(self, pubsub: PubSub, seconds: float) -> set[str]:
        """The gates announced within `seconds`, and any more that have arrived by then."""
        gates: set[str] = set()
        with contextlib.suppress(NoPermissionError):
            for _ in range(BATCH):
                message = pubsub.get_message(timeout=0 if gates else max(0, seconds))
                if message is None:
                    break
                gates.add(message["data"].decode() if message["type"] == "message" else "")
        return gates

    def _sweep(self) -> float | None:
        """Look at the gates whose time has come. Returns the seconds until the next, or None if no job waits."""
        gates = self._holds.gates(BATCH)
        if not gates:
            return None
        now = self._holds.ledger.now()
        # No look is ever put further off than SAFETY, unless Redis's clock has since gone back.
        times = [at - now if 0 < at - now <= SAFETY + BEAT else self.look(gate) for gate, at in gates]
        if len(gates) == BATCH and gates[-1][1] <= now:
            return 0
        return min((each for each in times if each is not None), default=None)

"""Keeping incidents' timers and durations right when the clock that they are stored by steps."""

import os
import time
import uuid

from watchbill.alerts.incidents.state import Clock, State

SMALLEST_STEP = 5
# Without a monotonic clock to go by, a status that is a little older than the state is only out of date.
_OUT_OF_DATE = 30
_RUN = uuid.uuid4().hex


def read_clock(now: float) -> Clock:
    return Clock(f"{_RUN} {os.getpid()}", now - time.monotonic())


def follow_step(state: State, now: float, clock: Clock | None) -> None:
    """Move the state's times by as much as the clock has stepped since they were stored."""
    step = clock.lead - state.clock.lead if clock and state.clock and clock.process == state.clock.process else 0
    if now < state.at + step - _OUT_OF_DATE:
        step = now - state.at
    if abs(step) >= SMALLEST_STEP:
        _shift(state, step, now)
        state.clock = None
    state.clock = clock or state.clock


def _shift(state: State, step: float, now: float) -> None:
    times = [(state, "at"), *((loss, "at") for loss in state.losses.values())]
    for incident in state.incidents.values():
        own = ("first_seen", "last_seen", "opened_at", "clear_since", "closed_at", "told_at")
        times += [(incident.alert, "since"), *((incident, name) for name in own)]
    for record, name in times:
        if (at := getattr(record, name)) is not None:
            setattr(record, name, min(at + step, now))

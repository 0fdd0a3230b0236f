"""Finding the point past which more processes bring a queue no more throughput.

Jobs that slow down under a backlog are either slower in themselves, and need more processes, or are queueing for
something shared, and need fewer. Only a trial tells which: halve the processes, and see whether throughput holds.
"""

from dataclasses import dataclass, replace
from typing import Literal

from watchbill.core.scaling.balancer.readings import Reading

SUSPECT = 1.5  # times the runtime before the backlog
HOLDS = 0.88  # of the best throughput, on half the processes
GAINS = 1.2  # times the throughput, on twice the processes
QUEUEING = 1.25  # times the runtime, on twice the processes, if the jobs queue for something
WINDOW_S, WINDOW_JOBS = 3.0, 20  # the least that one measurement takes
PROOF_JOBS = 60  # before more processes are said to have gained nothing, since a short count errs by a fifth
WORTH_S = 10.0  # a backlog that clears sooner than this is not worth a trial
WORTH_WINDOWS = 5  # nor is one that a few measurements would use up
PATIENCE_S = 15.0  # nor one younger than this: a trial must not slow the answer to a burst
PROBE_S = 15.0  # between attempts to grow again
FRESH_S = 30.0  # "do not add workers" needs one that began this lately, since the service may have been enlarged
FORGET_S = 30.0  # a cap outlasts its backlog by this long
HELD, TRYING = "Held at", "Trying"  # how the reasons for a proven cap and for a trial begin; diagnosis reads them
DATED = "That may have changed since, so it is being tried again."  # follows the first, if it is not fresh
BY_CPU = "This host's CPU is full at"  # how the reason for a proven cap begins instead, if another host would help
COMPUTING = 0.8  # of the running jobs, on average, are using a CPU or waiting for one


@dataclass(frozen=True, slots=True)
class Plateau:
    phase: Literal["free", "halving", "holding", "doubling"] = "free"
    cap: int | None = None
    proven: int | None = None  # the fewest processes that have given `rate`
    rate: float = 0
    runtime: float = 0  # on that many
    confirmed: bool = False  # more processes have been tried again since, to no gain
    probed_at: float = 0  # when the last such try began
    computing: float = 0  # the mean of the latest readings
    usual_runtime: float | None = None
    phase_at: float = 0
    backlog_at: float = 0
    backlog_since: float | None = None
    window: tuple[float, int] | None = None  # when the measurement began, and the count of finished jobs then


def advance(state: Plateau, reading: Reading, now: float, floor: int) -> Plateau:
    runtime = reading.runtime_s
    if runtime is None:
        return state
    if not reading.waiting:
        if state.cap is None or now - state.backlog_at > FORGET_S:
            return Plateau(usual_runtime=min(runtime, state.usual_runtime or runtime) if reading.running else runtime)
        return replace(state, window=None)
    if reading.computing is not None:
        state = replace(state, computing=state.computing + (reading.computing - state.computing) / 8)
    since = now if state.backlog_since is None else state.backlog_since
    state = replace(
        state, backlog_at=now, backlog_since=since, usual_runtime=min(runtime, state.usual_runtime or runtime)
    )
    settling = state.phase == "doubling" and now - state.phase_at < runtime  # the new processes have yet to end a job
    if state.window is None or settling or (state.cap is not None and reading.running > state.cap):
        return replace(state, window=(now, reading.finished))
    elapsed, done = now - state.window[0], reading.finished - state.window[1]
    expected = state.rate * elapsed
    unproven = state.phase == "doubling" and not state.confirmed and done < min(PROOF_JOBS, GAINS * expected)
    if done >= WINDOW_JOBS and elapsed >= max(WINDOW_S, 3 * runtime) and not unproven:
        return replace(_judge(state, reading, done / elapsed, now, max(1, floor)), window=None)
    if state.phase == "halving" and elapsed >= max(1, runtime) and expected >= WINDOW_JOBS and done < 0.65 * expected:
        # Every second of a failing trial lengthens the waits, so it ends as soon as that is plain.
        return replace(_judge(state, reading, done / elapsed, now, max(1, floor)), window=None)
    if state.cap is not None and done < WINDOW_JOBS < expected / 3:
        # The work has changed, and what was measured says nothing about it.
        return Plateau(usual_runtime=runtime)
    return state


def _judge(state: Plateau, reading: Reading, rate: float, now: float, floor: int) -> Plateau:
    """The next phase, given a finished measurement of this one."""
    if (cap := state.cap) is None:
        slowed = (reading.runtime_s or 0) > SUSPECT * (state.usual_runtime or 0)
        worth = max(rate * WORTH_S, WORTH_WINDOWS * max(WINDOW_JOBS, reading.running))
        lasting = now - (state.backlog_since or 0) >= PATIENCE_S and reading.depth > worth
        if slowed and lasting and reading.running >= max(4, 2 * floor):
            return replace(state, phase="halving", cap=reading.running // 2, rate=rate)
        return state
    if state.phase == "holding":
        # Jobs that sped up during the trial look just like a plateau, so the first probe comes at once.
        due = not state.confirmed or now - state.phase_at >= PROBE_S or rate < state.rate / 2
        state = replace(state, runtime=reading.runtime_s or 0)
        if rate >= GAINS * state.rate:  # what the jobs share has changed, so the cap is unproven again
            return replace(state, phase="doubling", phase_at=now, cap=2 * cap, rate=rate, confirmed=False)
        return replace(state, phase="doubling", phase_at=now, cap=2 * cap, rate=rate) if due else state
    if state.phase == "halving" and rate >= HOLDS * state.rate:
        surprising = rate > SUSPECT * state.rate
        state = replace(state, proven=state.cap, rate=max(rate, state.rate))
        if cap // 2 >= floor and not surprising:
            return replace(state, cap=cap // 2)
    elif state.proven is None:
        return Plateau(usual_runtime=reading.runtime_s)  # slower in themselves: this is the usual runtime now
    elif state.phase == "doubling" and rate >= GAINS * state.rate:
        return Plateau(usual_runtime=state.usual_runtime)
    # A level throughput may be chance. It is proof once each job has also taken longer.
    confirmed = state.phase == "doubling" and (state.confirmed or (reading.runtime_s or 0) >= QUEUEING * state.runtime)
    return replace(
        state, phase="holding", cap=state.proven, phase_at=now, confirmed=confirmed, probed_at=state.phase_at
    )


def describe(state: Plateau, now: float) -> str:
    if state.confirmed and state.computing >= COMPUTING:
        return f"{BY_CPU} {state.proven}: twice as many processes finished no more jobs."
    if state.confirmed:
        dated = f" {DATED}" if now - state.probed_at >= FRESH_S else ""
        return f"{HELD} {state.proven}: twice as many processes finished no more jobs.{dated}"
    return f"{TRYING} {state.cap}, to see whether throughput moves with the processes."

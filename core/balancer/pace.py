"""How fast the size of the pool follows what its queues want."""

import math
from dataclasses import dataclass

from watchbill.core.config.supervisors import SupervisorSettings

LINGER_S = 5.0  # a process stays this long after it was last wanted, so that spikes do not thrash the pool
STEP_S = 1.0  # between shrinks, and between any two moves when only balance_max_shift is set
SHED = 0.3  # of the surplus, in each shrink


@dataclass(frozen=True, slots=True)
class Pace:
    processes: int | None = None
    moved_at: float = -math.inf
    peaks: tuple[tuple[float, int], ...] = ()  # (when, wanted), each later and lower than the one before


def follow(settings: SupervisorSettings, pace: Pace, now: float, *, present: int, wanted: int, bounds: range) -> Pace:
    """The next size. The floor and the ceiling in `bounds` are never kept waiting."""
    peaks = (*((at, peak) for at, peak in pace.peaks if peak > wanted and 0 <= now - at < LINGER_S), (now, wanted))
    since = now - pace.moved_at if now >= pace.moved_at else math.inf
    shift, cooldown = settings.balance_max_shift, settings.balance_cooldown
    if cooldown is None and shift:
        cooldown = STEP_S
    surplus = present - peaks[0][1]
    size = present
    if wanted > present and since >= (cooldown or 0):
        size += min(wanted - present, shift or wanted)
    elif surplus > 0 and since >= (STEP_S if cooldown is None else cooldown):
        size -= min(surplus, shift or math.ceil(surplus * SHED))
    size = max(bounds[0], min(bounds[-1], size))
    # Starting the floor is not a move: a backlog that is already there need not sit out a cooldown.
    moved = size != present and (pace.processes is not None or size > bounds[0])
    return Pace(size, now if moved else pace.moved_at, peaks)

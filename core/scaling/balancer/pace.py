"""How fast the size of the pool follows what its queues want."""

import math
from dataclasses import dataclass

from watchbill.core.config.supervisors import SupervisorSettings

LINGER_S = 2.0  # a process stays at least this long after it was last wanted
MAX_LINGER_S = 8.0  # spikes that recur within this time keep their processes, and do not thrash the pool
SPIKE = 3  # processes; a smaller rise costs less to fork again than to keep
STEP_S = 1.0  # between shrinks, and between any two moves when only balance_max_shift is set
SHED = 0.5  # of the surplus, in each shrink


@dataclass(frozen=True, slots=True)
class Pace:
    processes: int | None = None
    moved_at: float = -math.inf
    peaks: tuple[tuple[float, int], ...] = ()  # (when, wanted), each later and lower than the one before
    linger_s: float = LINGER_S
    shed: tuple[float, int] | None = None  # the highest peak that has lately been let go


def follow(settings: SupervisorSettings, pace: Pace, now: float, *, present: int, wanted: int, bounds: range) -> Pace:
    """The next size. The floor and the ceiling in `bounds` are never kept waiting."""
    linger_s, shed = _linger(pace, now, wanted)
    peaks = (*((at, peak) for at, peak in pace.peaks if peak > wanted and 0 <= now - at < linger_s), (now, wanted))
    if pace.peaks and peaks[0][1] < pace.peaks[0][1] and (shed is None or pace.peaks[0][1] >= shed[1]):
        shed = pace.peaks[0]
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
    return Pace(size, now if moved else pace.moved_at, peaks, linger_s, shed)


def _linger(pace: Pace, now: float, wanted: int) -> tuple[float, tuple[float, int] | None]:
    """Wait longer to shrink once a peak has come back soon after it was let go, and forget that when one does not."""
    if pace.shed is None:
        return pace.linger_s, None
    at, size = pace.shed
    if not 0 <= now - at <= MAX_LINGER_S:
        return LINGER_S, None
    trough = pace.peaks[-1][1]
    if wanted >= max(0.75 * size, trough + SPIKE) and wanted > (pace.processes or 0):
        return min(MAX_LINGER_S, 1.5 * (now - at)), None
    return pace.linger_s, pace.shed

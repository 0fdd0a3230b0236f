"""What the balancer answers, and what it carries from one call to the next."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from watchbill.core.scaling.balancer.pace import Pace
from watchbill.core.scaling.balancer.plateau import Plateau


@dataclass(frozen=True, slots=True)
class QueueMemory:
    plateau: Plateau = field(default_factory=Plateau)
    finished: int = 0
    served_at: float = -math.inf  # when one of its jobs last ran here
    staffed_at: float = -math.inf  # when it last went from no process to some


@dataclass(frozen=True, slots=True)
class Memory:
    pace: Pace = field(default_factory=Pace)
    queues: Mapping[str, QueueMemory] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Plan:
    shares: dict[str, int]
    processes: int
    reasons: dict[str, str]
    memory: Memory
    capped: frozenset[str] = frozenset()  # queues that more processes would not help: lend them none
    # What bounds each queue, with no measurement in it: it is shown beside figures that were read at another time.
    limits: dict[str, str] = field(default_factory=dict)

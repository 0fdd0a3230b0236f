"""Laravel Horizon's balancing rule, as a baseline for the simulator."""

import math
from collections.abc import Mapping

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.scaling.balancer import Memory, Plan, Reading

COOLDOWN_S = 3


class Horizon:
    """Each queue's target is its share of the time to clear, times the ceiling. It moves by one every 3 s."""

    lends = False

    def __init__(self, settings: SupervisorSettings) -> None:
        self._ceiling = settings.max_processes
        self._floor = min(max(1, settings.min_processes), self._ceiling // len(settings.queues))
        self._shares = dict.fromkeys(settings.queues, self._floor)
        self._next_move = float(COOLDOWN_S)

    def decide(self, readings: Mapping[str, Reading], now: float) -> Plan:
        if now >= self._next_move:
            self._next_move = now + COOLDOWN_S
            targets = self._targets(readings)
            for queue in sorted(targets, key=targets.__getitem__):
                if targets[queue] < self._shares[queue]:
                    self._shares[queue] -= 1
                elif targets[queue] > self._shares[queue] and sum(self._shares.values()) < self._ceiling:
                    self._shares[queue] += 1
        return Plan(dict(self._shares), sum(self._shares.values()), {}, Memory())

    def _targets(self, readings: Mapping[str, Reading]) -> dict[str, int]:
        to_clear = {queue: reading.depth * (reading.runtime_s or 1) for queue, reading in readings.items()}
        total = sum(to_clear.values()) or 1
        return {queue: max(self._floor, math.ceil(time / total * self._ceiling)) for queue, time in to_clear.items()}

"""Dividing a pool's processes among its queues."""

import heapq
from collections.abc import Mapping, Sequence


class Allocation:
    """Processes go out in rounds, the most pressing claim first, until none are left."""

    def __init__(self, queues: Sequence[str], processes: int) -> None:
        self.shares = dict.fromkeys(queues, 0)
        self.left = processes

    def up_to(self, limits: Mapping[str, int], weights: Mapping[str, float] | None = None) -> None:
        """Raise queues towards their limits: evenly, or in proportion to `weights`. The first named wins a tie."""

        def claim(place: int, queue: str) -> tuple[float, int, str]:
            return -(weights[queue] if weights else 1) / (self.shares[queue] + 0.5), place, queue

        claims = [claim(place, queue) for place, queue in enumerate(limits) if self.shares[queue] < limits[queue]]
        heapq.heapify(claims)
        while claims and self.left:
            _, place, queue = heapq.heappop(claims)
            self.shares[queue] += 1
            self.left -= 1
            if self.shares[queue] < limits[queue]:
                heapq.heappush(claims, claim(place, queue))

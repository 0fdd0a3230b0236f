"""When the sampler first saw the jobs of a list, for one who is about to move them out of its sight."""

import math
from collections.abc import Callable

from watchbill.core.redis.store import Store
from watchbill.core.waits.marks import Track
from watchbill.core.waits.reader import QueueMemory


def first_seen(store: Store, connection: str, queue: str, index: int, pulled: int) -> Callable[[int], float]:
    """Given a job's place from the front, when it was there at the latest; infinity if no sample has seen it.

    `index` is the list's among those of the queue, and `pulled` is the ledger's count now.
    """
    memory = QueueMemory.model_validate_json(store.redis.hget(store.key("waits", connection), queue) or "{}")
    track = memory.lists.get(index) or Track()
    front = track.start + max(0, pulled - int(memory.counters.get("pulled", pulled)))
    return lambda place: track.mark(front + place).seen if front + place < track.end else math.inf

"""Letting only so many messages come from a queue, with what AMQP has for it. Pure.

A consumer gets one more message for each that it acknowledges. So acknowledgements are the credit, and are kept back
while there is no room. That must not last: after a moment the consumer is cancelled, and all of them are sent.
"""

from typing import NamedTuple

PATIENCE = 0.05


class Window(NamedTuple):
    prefetch: int  # 0 if there is no consumer
    stored: int  # unacknowledged messages that are in the inbox
    unstored: int  # and those that are not yet
    waiting: int  # with the broker
    still_for: float  # seconds since the oldest stored one came, or with none since the consumer last got credit

    @property
    def credit(self) -> int:
        return max(0, self.prefetch - self.stored - self.unstored)


class Move(NamedTuple):
    """In this order."""

    cancel: bool = False
    acknowledge: int = 0
    consume: int = 0  # the prefetch of a new consumer
    settled: bool = True  # if not, decide again soon


def decide(window: Window, room: int) -> Move:
    """`room` is how many more messages the inbox should get."""
    room = max(0, room - window.unstored)
    # No more than are there, so that a burst on many idle queues does not bring a pool's worth from each.
    fitting = min(room, max(1, window.waiting))
    if not window.prefetch:
        return Move(acknowledge=window.stored, consume=0 if window.unstored else fitting, settled=not window.unstored)
    acknowledge = max(0, min(window.stored, room - window.credit))
    too_wide = acknowledge < window.stored or window.credit > room
    if (too_wide and window.still_for >= PATIENCE) or (not window.credit and fitting >= 2 * window.prefetch):
        return Move(cancel=True, settled=False)
    return Move(acknowledge=acknowledge, settled=not too_wide and not window.unstored)

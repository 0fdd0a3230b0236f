"""Carrying orders from Redis to the master's loop, and its answers back."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from redis import RedisError

from watchbill.core.fleet.controls import Answer, Controls, Order
from watchbill.core.process.loop import Loop
from watchbill.core.redis.store import Store

Outcome = Future[str | None]  # the error, if the order failed


def order_listener(store: Store, master: str, deliver: Callable[[Order], Outcome]) -> Loop:
    controls = Controls(Store(store.endpoint, store.namespace, timeout=10))

    def answer(order: Order, outcome: Outcome) -> None:
        with contextlib.suppress(RedisError):
            controls.answer(order, Answer(master=master, error=outcome.result()))

    def step() -> float:
        if order := controls.next_order(master, 5):
            deliver(order).add_done_callback(partial(answer, order))
        return 0

    return Loop("Listening for orders", step)

"""Carrying orders from Redis to the master's loop, and its answers back."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from redis import RedisError

from watchbill.core.fleet.controls import Answer, Controls, Order
from watchbill.core.redis.store import Store

Outcome = Future[str | None]  # the error, if the order failed


class OrderListener(threading.Thread):
    def __init__(self, store: Store, master: str, deliver: Callable[[Order], Outcome]) -> None:
        super().__init__(name="orders", daemon=True)
        self._controls = Controls(Store(store.endpoint, store.namespace, timeout=10))
        self._master, self._deliver = master, deliver
        self.stopped = threading.Event()

    def run(self) -> None:
        while not self.stopped.is_set():
            try:
                if order := self._controls.next_order(self._master, 5):
                    self._deliver(order).add_done_callback(partial(self._answer, order))
            except RedisError:
                self.stopped.wait(1)

    def _answer(self, order: Order, outcome: Outcome) -> None:
        with contextlib.suppress(RedisError):
            self._controls.answer(order, Answer(master=self._master, error=outcome.result()))

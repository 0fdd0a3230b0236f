"""The shop's web side, which dispatches through the frameworks' own producers."""

import itertools

from celery import Celery
from redis import Redis
from rq import Queue

OFFERS = 220  # 11 s of work for eight processes
INVOICES = 70


class Customers:
    def __init__(self, url: str, redis: Redis) -> None:
        self._celery = Celery(broker=url, set_as_current=False)
        self._invoices = Queue("invoices", connection=redis)
        self._numbers = itertools.count(1)

    def send_usual_jobs(self) -> None:
        """One customer's worth of jobs. Now and then an address is wrong, so that there is a failure to look at."""
        number = next(self._numbers)
        address = f"customer{number}" + ("" if number % 60 == 2 else "@example.com")
        self._celery.send_task("shop.reset_password", [number], queue="passwords")
        self._celery.send_task("shop.send_receipt", [address], queue="emails")
        self._invoices.enqueue("shop.make_invoice", number)

    def flood(self) -> None:
        for number in range(OFFERS):
            self._celery.send_task("shop.send_offer", [number], queue="emails")
        self._invoices.enqueue_many([Queue.prepare_data("shop.make_invoice", [number]) for number in range(INVOICES)])

    def close(self) -> None:
        self._celery.close()

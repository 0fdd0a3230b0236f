"""The demo's application: ordinary Celery tasks and an ordinary RQ function, which know nothing of Watchbill."""

import os
import time

from celery import Celery

app = Celery("shop", broker=os.environ["SHOP_REDIS_URL"])


def reset_password(customer: int) -> None:
    time.sleep(0.05)


def send_offer(customer: int) -> None:
    time.sleep(0.4)


def send_receipt(address: str) -> None:
    time.sleep(0.1)
    if "@" not in address:
        raise ValueError("The mail server refused the address")


def make_invoice(order: int) -> None:
    time.sleep(0.3)


for function in (reset_password, send_offer, send_receipt):
    app.task(function, name=f"shop.{function.__name__}")

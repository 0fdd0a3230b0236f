"""Charges each subscription at most once a day, however often the job is sent."""

import os

import gateway
from celery import Celery

import watchbill

app = Celery("billing", broker=os.environ["REDIS_URL"])
watchbill.install(app)


@app.task
@watchbill.idempotent("charge:{subscription_id}:{dispatched_at:%Y-%m-%d}")
@watchbill.policy(tries=5, timeout=30, uses=["payments"], dont_retry_on=[gateway.CardDeclinedError])
def charge(subscription_id: int) -> str:
    return gateway.charge(subscription_id, reference=watchbill.current_key())

"""Celery's and RQ's own tests, run on stock and on Watchbill: `make outside`."""

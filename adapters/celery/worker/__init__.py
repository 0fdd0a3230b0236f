"""Celery's tasks under `watchbill run`."""

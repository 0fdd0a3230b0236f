"""Hearing the events of stock Celery workers."""

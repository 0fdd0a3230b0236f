"""Celery on Redis: kombu's lists, and how their waits are read."""

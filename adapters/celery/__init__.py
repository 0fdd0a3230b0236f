"""Celery on a Redis broker."""

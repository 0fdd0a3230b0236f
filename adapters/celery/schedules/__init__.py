"""Celery's periodic tasks: beat_schedule, and the entries that django-celery-beat and RedBeat keep."""

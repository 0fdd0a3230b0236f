"""Connects the core to Celery, RQ, Django, SQLAlchemy and HTTP clients."""

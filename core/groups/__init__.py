"""The progress of Celery's groups and chords, and of RQ's groups."""

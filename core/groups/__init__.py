"""The progress of Celery's groups and chords, and of RQ's groups."""

from watchbill.core.groups.progress import Callback, GroupProgress, GroupRecord, Groups

__all__ = ["Callback", "GroupProgress", "GroupRecord", "Groups"]

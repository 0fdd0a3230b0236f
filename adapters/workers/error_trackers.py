"""Letting an error tracker send what it has queued before a worker exits. Does nothing in a project without one."""

import sys


def flush() -> None:
    """Sentry does this itself from billiard's work loop and from `atexit`, and our workers run neither."""
    if sentry := sys.modules.get("sentry_sdk"):
        sentry.flush()

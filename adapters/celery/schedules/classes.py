"""The scheduler classes whose entries we can read and send. It needs no Celery."""

PLAIN = "celery.beat:PersistentScheduler"
DJANGO = "django_celery_beat.schedulers:DatabaseScheduler"
REDBEAT = "redbeat.schedulers:RedBeatScheduler"
KNOWN = (PLAIN, "celery.beat:Scheduler", DJANGO, REDBEAT)

_OTHER_NAMES = {"django": DJANGO, "redbeat:RedBeatScheduler": REDBEAT}


def canonical(name: object) -> str:
    """From a class, or any spelling that `celery beat --scheduler` takes."""
    text = f"{name.__module__}:{name.__name__}" if isinstance(name, type) else str(name)
    text = text if ":" in text else ":".join(text.rsplit(".", 1))
    return _OTHER_NAMES.get(text, text)

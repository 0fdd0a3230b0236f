"""One attempt at a Celery task under its policy, on any Watchbill worker."""

"""What `watchbill init` finds in a Celery project."""

"""What `watchbill.install` adds to the user's own `celery worker`."""

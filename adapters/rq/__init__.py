"""RQ and django-rq."""

"""The brokers that Celery can be used on."""

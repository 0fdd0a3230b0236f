"""Celery on RabbitMQ."""

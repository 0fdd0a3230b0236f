"""Watching queues on RabbitMQ, with no message taken."""

"""Supervisors, wait-time alerts and job policies for Celery and RQ."""

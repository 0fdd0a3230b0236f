"""Sending alerts: who gets which notification, its wording, and delivery to Slack and apprise."""

"""Alerts: what is wrong now, the incidents that it adds up to, and their delivery."""

from watchbill.alerts.marks import Mark, history

__all__ = ["Mark", "history"]

"""Alerts: what is wrong now, the incidents that it adds up to, and their delivery."""

from watchbill.alerts.incidents.chart_marks import Mark, history

__all__ = ["Mark", "history"]

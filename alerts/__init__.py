"""Alerts: what is wrong now, the incidents that it adds up to, and their delivery."""

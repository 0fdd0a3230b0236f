"""Sorting a backlog in bulk: into turns by `fair_by`, and behind the limits that are full."""

"""Periodic jobs, whichever framework has them: the [schedules] tables, starting the duty, and the report."""

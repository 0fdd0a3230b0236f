"""The process that runs jobs, and what it needs from a framework."""

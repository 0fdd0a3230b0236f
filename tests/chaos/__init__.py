"""Seeded faults under a stream of jobs, checked against a journal that the jobs keep themselves."""

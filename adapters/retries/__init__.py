"""Retries inside a job, paid for from the retry budget. Each module needs the library that it is named after."""

"""The worker classes for the user's own `rq worker -w`."""

"""After-commit dispatch: a job dispatched in a database transaction is sent when that commits."""

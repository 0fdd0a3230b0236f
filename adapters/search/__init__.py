"""Finding a job wherever it is, and telling its story."""

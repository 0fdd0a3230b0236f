"""What a person does to a running project: orders, pauses, and deciding about failed and held jobs."""

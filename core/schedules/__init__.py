"""Periodic jobs: saying when one did not run, and sending each once. The adapters find the entries."""

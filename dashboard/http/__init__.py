"""Requests, responses, the server and who may get in."""

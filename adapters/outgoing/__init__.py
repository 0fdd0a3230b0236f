"""Default timeouts for the HTTP calls that jobs make, and a record of the slow ones."""

from watchbill.adapters.outgoing.jobs import watching
from watchbill.adapters.outgoing.setup import install

__all__ = ["install", "watching"]

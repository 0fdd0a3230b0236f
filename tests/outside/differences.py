"""Tests that pass on stock and, on purpose, not on Watchbill. docs/compatibility.md lists the same."""

DELIBERATE = {}

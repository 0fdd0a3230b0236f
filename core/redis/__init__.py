"""Reaching Redis: addresses, scripts, the store, and outages."""

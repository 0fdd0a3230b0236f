"""Synthetic traffic for rehearsing incidents on a real fleet."""

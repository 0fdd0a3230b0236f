"""Importing the user's application: its path, its Django settings and its framework's version."""

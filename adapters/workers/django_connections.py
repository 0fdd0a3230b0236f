"""Django's database connections around forks and jobs. Does nothing in a project without Django."""

import sys


def _in_use() -> bool:
    return "django.db" in sys.modules and bool(sys.modules["django.conf"].settings.configured)


def close_all() -> None:
    """Before a fork: a socket that two processes share mixes up their queries."""
    if _in_use():
        for connection in sys.modules["django.db"].connections.all(initialized_only=True):
            connection.close()
            if connection.settings_dict.get("OPTIONS", {}).get("pool"):
                connection.close_pool()


def close_old() -> None:
    """Between jobs, as Django does between requests."""
    if _in_use():
        sys.modules["django.db"].close_old_connections()

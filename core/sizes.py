"""Amounts of memory, as they are written for people. As in Redis's own settings, a kB is 1,024 bytes."""

_UNITS = (("GB", 2**30), ("MB", 2**20), ("kB", 2**10))


def size(amount: float) -> str:
    for unit, each in _UNITS:
        if amount >= each:
            return f"{round(amount / each, 1):g} {unit}"
    return f"{amount:.0f} bytes"

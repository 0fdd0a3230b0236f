"""What an application in the parity suite says about itself. tests/parity/harness.py reads it."""

import os
from pathlib import Path

from jobs import note


def _ancestors():
    found, pid = [], os.getppid()
    while pid > 1:
        found.append(pid)
        try:
            pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        except OSError:
            break
    return found


def ran(case, value=None):
    """A job's body has begun. Returns how many times it has, for this case."""
    note("run", case, value=value, ancestors=_ancestors())
    return Path(os.environ["SITE_JOURNAL"]).read_text().count(f'"event": "run", "tag": "{case}"')


def hook(case, name):
    """A signal, callback or overridden method has fired. The harness adds the kind of process."""
    note("hook", case, value=name)


def saw(case, aspect, value):
    """Any other fact, which must suit JSON."""
    note("saw", case, aspect=aspect, value=value)

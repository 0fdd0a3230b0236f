"""The releases of Celery and RQ that Watchbill runs jobs on. It leans on their internals, so it guesses at no other."""

import importlib
import logging
import os
import re
import sys
from importlib.util import find_spec

from watchbill.core.errors import ConfigError

log = logging.getLogger("watchbill")

OVERRIDE = "WATCHBILL_ANY_VERSION"
# By package: the oldest release, the first that is too new, and the range in words.
SUPPORTED = {
    "celery": ((5, 4), (5, 8), "Celery 5.4 to 5.7"),
    "rq": ((2, 0), (4, 0), "RQ 2 and 3"),
}


def installed(package: str) -> bool:
    return package in sys.modules or find_spec(package) is not None  # which raises once Celery 5.2 is imported


def unsupported(package: str) -> str | None:
    """What to say about the installed release, if `run` does not support it."""
    oldest, too_new, supported = SUPPORTED[package]
    found = importlib.import_module(package).__version__ if installed(package) else None
    if found is None or oldest <= tuple(map(int, re.findall(r"\d+", found)[:2])) < too_new:
        return None
    return f"{package} {found} is not supported for running jobs: that needs {supported}."


def check_version(package: str, *, refuse: bool = True) -> None:
    """Raises ConfigError for an unsupported release, or only warns if `refuse` is false or the user overrides it."""
    importlib.import_module(package)
    if not (problem := unsupported(package)):
        return
    if refuse and os.environ.get(OVERRIDE) != "1":
        raise ConfigError(
            f"{problem} Keep your own workers and start `watchbill watch`, which alerts on any release. To use ours, "
            f"first move your application to one of those releases and test it. {OVERRIDE}=1 tries this one anyway."
        )
    log.warning("%s", problem)

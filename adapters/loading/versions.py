"""Checking that the installed release of a framework is one that Watchbill can run jobs on."""

import importlib
import logging
import os
import re
import sys
from importlib.util import find_spec

from watchbill.core.config.frameworks import FRAMEWORKS
from watchbill.core.errors import ConfigError

log = logging.getLogger("watchbill")

OVERRIDE = "WATCHBILL_ANY_VERSION"


def installed(package: str) -> bool:
    return package in sys.modules or find_spec(package) is not None  # which raises once Celery 5.2 is imported


def unsupported(package: str) -> str | None:
    """What to say about the installed release, if `run` does not support it."""
    oldest, too_new, supported = FRAMEWORKS[package].releases
    found = importlib.import_module(package).__version__ if installed(package) else None
    if found is None or oldest <= tuple(map(int, re.findall(r"\d+", found)[:2])) < too_new:
        return None
    return f"{package} {found} is not supported for running jobs: that needs {FRAMEWORKS[package].title} {supported}."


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

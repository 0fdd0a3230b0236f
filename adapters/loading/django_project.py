"""Finding a Django project's settings module."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from watchbill.adapters.loading.importing import source_folders
from watchbill.core.config import Config

VARIABLE = "DJANGO_SETTINGS_MODULE"

_ASSIGNMENT = re.compile(rf"""^[^#\n]*?["']{VARIABLE}["']\s*(?:,|\]\s*=)\s*["']([\w.]+)["']""", re.MULTILINE)


def settings_named_in(file: Path) -> str | None:
    """The module that a script such as manage.py would use. The script is read, not run."""
    match = _ASSIGNMENT.search(file.read_text(errors="replace")) if file.is_file() else None
    return match[1] if match else None


def export_settings(config: Config, connection: str, *, from_manage: bool = True) -> str | None:
    """Set DJANGO_SETTINGS_MODULE from the config, the environment or manage.py, in that order, and return it."""
    module = config.connections[connection].django_settings or os.environ.get(VARIABLE)
    if not module and from_manage and find_spec("django"):
        module = next(filter(None, (settings_named_in(root / "manage.py") for root in source_folders(config))), None)
    if module:
        os.environ[VARIABLE] = module
    return module

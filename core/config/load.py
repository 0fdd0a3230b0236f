"""Finding and reading the config file."""

import os
import tomllib
from pathlib import Path

from watchbill.core.config.schema import Config
from watchbill.core.errors import ConfigError


def find_config(path: Path | str | None = None) -> Path | None:
    """The file named, or by WATCHBILL_CONFIG, or the one in this folder. None if there is none."""
    named = path or os.environ.get("WATCHBILL_CONFIG")
    if named:
        return Path(named).absolute()
    return Path("watchbill.toml").absolute() if Path("watchbill.toml").exists() else None


def load_config(path: Path | str | None = None, env: str | None = None, *, alerts: bool = True) -> Config:
    """Read the config. With `alerts=False` the tables that only operators' commands need are left unread."""
    file = find_config(path)
    if file is None:
        raise ConfigError("No watchbill.toml here; run `watchbill init`.")
    tables = tomllib.loads(file.read_text("utf-8-sig"))
    return Config.model_validate({**tables, "path": file, "environment": env})

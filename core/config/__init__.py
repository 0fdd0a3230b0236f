"""The config file: its tables, and how it is found and read."""

from watchbill.core.config.files import find_config
from watchbill.core.config.load import load_config
from watchbill.core.config.schema import Config

__all__ = ["Config", "find_config", "load_config"]

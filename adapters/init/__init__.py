"""Writing a first config for a project, from what its source says."""

from watchbill.adapters.init.draft import Draft, Found
from watchbill.adapters.init.survey import survey

__all__ = ["Draft", "Found", "survey"]

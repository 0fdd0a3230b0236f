"""Writing a first config for a project, from what its source says."""

from watchbill.adapters.scaffold.draft import Draft, Found
from watchbill.adapters.scaffold.survey import survey

__all__ = ["Draft", "Found", "survey"]

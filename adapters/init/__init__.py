"""Writing a first config for a project, from what its source says."""

from watchbill.adapters.init.inspection import inspect_project

__all__ = ["inspect_project"]

"""The project as the user's own processes see it: web servers, scripts and their own workers."""

import threading
from pathlib import Path

from watchbill.adapters.projects.opening import open_project
from watchbill.core.config import load_config
from watchbill.core.project import Project
from watchbill.core.waits.live_metrics import LiveMetrics

_lock = threading.RLock()
_project: Project | None = None


def use_project(project: Project | None) -> None:
    global _project
    _project = project


def current_project() -> Project:
    """Opened on first use, from the config that this process can find. Raises WatchbillError."""
    with _lock:
        if _project is None:
            use_project(open_project(load_config(alerts=False)))
        assert _project is not None
        return _project


def metrics(config: Path | str | None = None, *, env: str | None = None) -> LiveMetrics:
    """The metrics repository, from any process that can find the config."""
    if config or env:
        return LiveMetrics(open_project(load_config(config, env, alerts=False)))
    return LiveMetrics(current_project())

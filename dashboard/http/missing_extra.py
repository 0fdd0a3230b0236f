"""The message for an install that lacks the extra [dashboard]."""

from importlib.util import find_spec

from watchbill.core.errors import WatchbillError


def require_extra(purpose: str) -> None:
    if missing := [name for name in ("jinja2", "prometheus_client", "waitress") if find_spec(name) is None]:
        raise WatchbillError(f"{purpose} needs {', '.join(missing)}. Install the extra: watchbill[dashboard].")

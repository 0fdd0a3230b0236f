"""What the Django, Flask and FastAPI mounts share."""

import logging
import threading
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

from watchbill.adapters.projects.opening import open_project
from watchbill.core.config import load_config
from watchbill.core.errors import WatchbillError
from watchbill.dashboard import pages
from watchbill.dashboard.handler import Dashboard
from watchbill.dashboard.http.access import granted
from watchbill.dashboard.http.links import Links
from watchbill.dashboard.http.messages import MAX_FORM_BYTES, Refusal, Request, Response
from watchbill.dashboard.pages import actions

log = logging.getLogger("watchbill.dashboard")


def page_of(request: Request) -> str | None:
    """Where a person should come back to after signing in. None for what only programs ask for."""
    link = Links(request.prefix)
    if pages.find(request.path):
        return link(request.path) + (f"?{request.query}" if request.query else "")
    return link("/") if request.path in actions.ROUTES else None


class Mount:
    """Opens the project at the first request: while URLs are being set up, the application is only half imported."""

    def __init__(self, authorize: object, config: str | Path | None, env: str | None) -> None:
        if not callable(authorize):
            raise TypeError("authorize must be a function that takes the request and says whether it is allowed")
        self._config, self._env = Path(config) if config else None, env
        self._lock = threading.Lock()
        self._dashboard: Dashboard | None = None

    def handle(self, request: Request, verdict: object, user: str | None = None) -> Response:
        """`verdict` is what `authorize` said; `user` is the framework's own name for the user."""
        access = granted(verdict)
        if access is None:
            return Refusal(HTTPStatus.FORBIDDEN, "You may not see this dashboard.").response()
        if len(request.form) > MAX_FORM_BYTES:
            return Refusal(HTTPStatus(413), f"A form may have at most {MAX_FORM_BYTES:,} bytes.").response()
        try:
            dashboard = self._open()
        except WatchbillError as error:
            log.error("The dashboard cannot start: %s", error)
            return Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, f"The dashboard cannot start: {error}").response()
        return dashboard.handle(request, replace(access, user=access.user or user))

    def _open(self) -> Dashboard:
        with self._lock:
            if self._dashboard is None:
                config = load_config(self._config, self._env, senders=False, dashboard=False)
                self._dashboard = Dashboard(open_project(config))
            return self._dashboard

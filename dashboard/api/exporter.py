"""What `run` and `watch` serve on --metrics-port: figures for machines, with no pages and no controls."""

from typing import TYPE_CHECKING

from watchbill.core.project import Project
from watchbill.dashboard.http.missing_extra import require_extra

if TYPE_CHECKING:
    from watchbill.dashboard.http.server import Server


def serve(project: Project, host: str, port: int) -> "Server":
    """Start /metrics, /healthz and /api/hosts in a background thread. The result has `.url` and `.stop()`."""
    require_extra("--metrics-port")
    from watchbill.dashboard.api.endpoints import Endpoints
    from watchbill.dashboard.http.server import Server
    from watchbill.dashboard.views.readings import Readings

    server = Server(Endpoints(Readings(project)).export, host, port, threads=3)
    server.start()
    return server

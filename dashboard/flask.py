"""The dashboard as a Flask Blueprint."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlencode

import flask

from watchbill.dashboard.http.access import Verdict
from watchbill.dashboard.http.messages import Request
from watchbill.dashboard.mount import Mount


def blueprint(
    *, authorize: Callable[[flask.Request], Verdict], config: str | Path | None = None, env: str | None = None
) -> flask.Blueprint:
    """For `app.register_blueprint(blueprint(authorize=...), url_prefix="/watchbill")`."""
    mount = Mount(authorize, config, env)
    routes = flask.Blueprint("watchbill", __name__)

    @routes.route("/", methods=["GET", "POST"])
    @routes.route("/<path:rest>", methods=["GET", "POST"], merge_slashes=False)
    def page(rest: str = "", **outer: object) -> flask.Response:
        request = flask.request
        verdict = authorize(request)
        ours = Request(
            method=request.method,
            prefix=(request.script_root + request.path).removesuffix(rest).rstrip("/"),
            path=f"/{rest}",
            query=request.query_string.decode(errors="replace"),
            headers={name.lower(): value for name, value in request.headers.items()},
            form=urlencode(request.form) if verdict else "",
            client=request.remote_addr or "",
        )
        response = mount.handle(ours, verdict)
        return flask.Response(response.body, response.status.value, response.headers)

    return routes

"""The dashboard as a FastAPI router."""

import inspect
from collections.abc import Awaitable, Callable
from pathlib import Path

import fastapi
from fastapi.concurrency import run_in_threadpool

from watchbill.dashboard.http.access import Verdict
from watchbill.dashboard.http.messages import MAX_FORM_BYTES, Request
from watchbill.dashboard.mount import Mount


def router(
    *,
    authorize: Callable[[fastapi.Request], Verdict | Awaitable[Verdict]],
    config: str | Path | None = None,
    env: str | None = None,
) -> fastapi.APIRouter:
    """For `app.include_router(router(authorize=...), prefix="/watchbill")`. `authorize` may be async."""
    mount = Mount(authorize, config, env)
    routes = fastapi.APIRouter()

    @routes.api_route("/{rest:path}", methods=["GET", "HEAD", "POST"], name="watchbill", include_in_schema=False)
    async def page(request: fastapi.Request, rest: str) -> fastapi.Response:
        answer = await run_in_threadpool(authorize, request)
        verdict = await answer if inspect.isawaitable(answer) else answer
        root, path = request.scope.get("root_path", ""), request.scope["path"]
        ours = Request(
            method=request.method,
            # Servers put the root path in the path; FastAPI(root_path=...) does not.
            prefix=(path if path.startswith(f"{root}/") else root + path).removesuffix(rest).rstrip("/"),
            path=f"/{rest}",
            query=request.scope["query_string"].decode(errors="replace"),
            headers=dict(request.headers),
            form=await _form(request) if verdict else "",
            client=request.client.host if request.client else "",
        )
        response = await run_in_threadpool(mount.handle, ours, verdict)
        return fastapi.Response(response.body, response.status.value, response.headers)

    return routes


async def _form(request: fastapi.Request) -> str:
    """The body, read no further than it takes to see that it is too large."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            break
    return body.decode("ascii", errors="replace")

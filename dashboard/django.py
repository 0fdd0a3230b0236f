"""The dashboard as Django URLs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from watchbill.dashboard.http.access import Verdict
from watchbill.dashboard.http.messages import Request
from watchbill.dashboard.mount import Mount


def urls(
    *, authorize: Callable[[HttpRequest], Verdict], config: str | Path | None = None, env: str | None = None
) -> list[Any]:
    """For `path("watchbill/", include(urls(authorize=...)))`."""
    mount = Mount(authorize, config, env)

    def view(request: HttpRequest, watchbill_path: str, **outer: object) -> HttpResponse:
        verdict = authorize(request)
        ours = Request(
            method=request.method,
            prefix=request.path.removesuffix(watchbill_path).rstrip("/"),
            path=f"/{watchbill_path}",
            query=request.GET.urlencode(),
            headers={name.lower(): value for name, value in request.headers.items()},
            form=request.POST.urlencode() if verdict else "",
            client=request.META.get("REMOTE_ADDR", ""),
        )
        user = getattr(request, "user", None)
        response = mount.handle(ours, verdict, user.get_username() if user else None)
        return HttpResponse(response.body, status=response.status.value, headers=response.headers)

    # The handler makes its own cross-site check, which needs no token.
    return [re_path(r"^(?P<watchbill_path>[\s\S]*)\Z", csrf_exempt(view), name="watchbill")]

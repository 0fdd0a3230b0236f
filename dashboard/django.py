"""The dashboard as Django URLs."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.conf import global_settings, settings
from django.http import HttpRequest, HttpResponse
from django.urls import NoReverseMatch, is_valid_path, re_path, reverse
from django.views.decorators.csrf import csrf_exempt

from watchbill.dashboard.http.access import Verdict
from watchbill.dashboard.http.messages import Request
from watchbill.dashboard.mount import Mount, page_of


def _login_url() -> str | None:
    """LOGIN_URL, unless that is Django's default and leads nowhere, as in a project that only has the admin."""
    if settings.LOGIN_URL != global_settings.LOGIN_URL or is_valid_path(settings.LOGIN_URL):
        return str(settings.LOGIN_URL)
    with contextlib.suppress(NoReverseMatch):
        return str(reverse("admin:login"))
    return None


def urls(
    *, authorize: Callable[[HttpRequest], Verdict], config: str | Path | None = None, env: str | None = None
) -> list[Any]:
    """For `path("watchbill/", include(urls(authorize=...)))`."""
    mount = Mount(authorize, config, env)

    def view(request: HttpRequest, watchbill_path: str, **outer: object) -> HttpResponse:
        verdict, user = authorize(request), getattr(request, "user", None)
        ours = Request(
            method=request.method,
            prefix=request.path.removesuffix(watchbill_path).rstrip("/"),
            path=f"/{watchbill_path}",
            query=request.GET.urlencode(),
            headers={name.lower(): value for name, value in request.headers.items()},
            form=request.POST.urlencode() if verdict else "",
            client=request.META.get("REMOTE_ADDR", ""),
        )
        signed_out = user is not None and not user.is_authenticated
        if not verdict and signed_out and (back := page_of(ours)) and (login := _login_url()):
            from django.contrib.auth.views import redirect_to_login  # it needs the apps to have loaded

            return redirect_to_login(back, login)
        response = mount.handle(ours, verdict, user.get_username() if user else None)
        return HttpResponse(response.body, status=response.status.value, headers=response.headers)

    # The handler makes its own cross-site check, which needs no token.
    return [re_path(r"^(?P<watchbill_path>[\s\S]*)\Z", csrf_exempt(view), name="watchbill")]

"""The dashboard: one synchronous handler, which the server and the three mounts wrap."""

from dataclasses import replace
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

from redis import RedisError

from watchbill.adapters.loading.signatures import masker_for
from watchbill.core.errors import UnreachableError, WatchbillError
from watchbill.core.ledger import Filter
from watchbill.core.operations import failures
from watchbill.core.project import Project
from watchbill.dashboard import pages
from watchbill.dashboard.api.endpoints import Endpoints
from watchbill.dashboard.http.access import Access, is_cross_site
from watchbill.dashboard.http.links import Links
from watchbill.dashboard.http.messages import Fields, Refusal, Request, Response
from watchbill.dashboard.pages import actions
from watchbill.dashboard.views.page_context import Page, PageContext
from watchbill.dashboard.views.readings import Readings
from watchbill.dashboard.views.render import render, static


class Dashboard:
    def __init__(self, project: Project) -> None:
        self.readings = Readings(project)
        self.project = self.readings.project
        self.settings = project.config.dashboard
        self.endpoints = Endpoints(self.readings)
        self.masker = masker_for(project.config)

    def locate(self, request: Request) -> Request:
        """Put a request under the path of [dashboard] url, whether or not a proxy has taken that path off."""
        url = urlsplit(self.settings.url or "")
        public = unquote(url.path)
        if request.prefix:  # a mount, which may also be reached without the proxy
            hosts = {request.headers.get(name, "").lower() for name in ("host", "x-forwarded-host")}
            proxied = url.netloc.lower() in hosts and public.endswith(request.prefix)
            return replace(request, prefix=public) if proxied else request
        rest = request.path.removeprefix(public)
        # The public path may itself be named as a page is: /jobs, or /queues.
        under = self._serves(rest) if rest else not self._serves(request.path)
        return replace(request, prefix=public, path=(rest or "/") if under else request.path)

    def _serves(self, path: str) -> bool:
        is_route = path in self.endpoints.routes or path in actions.ROUTES
        return is_route or path.startswith("/static/") or pages.find(path) is not None

    def handle(self, request: Request, access: Access) -> Response:
        """Answer a user who has been authorized."""
        request = self.locate(request)
        if self.settings.read_only:
            access = replace(access, read_only=True)
        access = replace(access, user=access.user or request.client or "anonymous")
        context = PageContext(
            self.project, self.readings, self.masker, access, Links(request.prefix), request.path, Fields()
        )
        try:
            return self._route(request, context)
        except Refusal as refusal:
            return self._problem(context, refusal)
        except (RedisError, UnreachableError) as error:
            page = Page("down.html", {"error": str(error), "acting": request.method == "POST"})
            return render(page, self._frame(context), HTTPStatus.SERVICE_UNAVAILABLE)
        except WatchbillError as error:
            return self._problem(context, Refusal(HTTPStatus.BAD_REQUEST, str(error)))

    def _route(self, request: Request, context: PageContext) -> Response:
        if request.path in self.endpoints.routes:
            return self.endpoints.answer(request)
        if action := actions.ROUTES.get(request.path):
            self._check_change(request, context.access)
            context.fields.update(Fields.parse(request.form, never_blank=actions.SCOPE_FIELDS))
            try:
                return actions.perform(action, context)
            finally:
                self.readings.note_change()
        if request.method not in ("GET", "HEAD"):
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Pages are read with GET.", {"Allow": "GET, HEAD"})
        if request.path.startswith("/static/"):
            return static(request.path.removeprefix("/static/"))
        if not (view := pages.find(request.path)):
            raise Refusal(HTTPStatus.NOT_FOUND, "There is no such page.")
        context.fields.update(Fields.parse(request.query))
        # First, so that a Redis that hangs costs one timeout.
        now = self.project.store.now()
        page = view(context)
        return render(page, {**self._frame(context), "now": now, "counts": self._counts()})

    def _check_change(self, request: Request, access: Access) -> None:
        if request.method != "POST":
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Changes need POST.", {"Allow": "POST"})
        if is_cross_site(request, self.settings.url):
            raise Refusal(HTTPStatus.FORBIDDEN, "The request came from another site, so nothing was changed.")
        if access.read_only:
            raise Refusal(HTTPStatus.FORBIDDEN, "Your access is read-only, so nothing was changed.")

    def _counts(self) -> dict[str, int]:
        """The figures in the menu. One broker that is down must not take away the pages about the others."""
        try:
            lists = [self.project.failed(name) for name in failures.ledgers(self.project)]
            filters = {"/failed": Filter(), "/in-doubt": Filter(reason="in_doubt")}
            return {path: sum(each.count(where) for each in lists) for path, where in filters.items()}
        except RedisError:
            return {}

    def _frame(self, context: PageContext) -> dict[str, object]:
        return {
            "context": context,
            "link": context.link,
            "mask": self.masker.text,
            "config": self.project.config,
            "notice": actions.notice(context.fields),
            "now": None,
            "counts": {},
        }

    def _problem(self, context: PageContext, refusal: Refusal) -> Response:
        page = Page("problem.html", {"status": refusal.status, "message": str(refusal)})
        response = render(page, self._frame(context), refusal.status)
        response.headers.update(refusal.headers)
        return response

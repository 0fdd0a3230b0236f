"""The routes for machines: Prometheus, probes, autoscalers and scripts."""

from collections.abc import Callable
from dataclasses import asdict
from http import HTTPStatus

from prometheus_client import generate_latest
from redis import RedisError

from watchbill.core.diagnosis.saturation import saturated_queues
from watchbill.core.errors import WatchbillError
from watchbill.core.scaling.capacity.host_demand import demand
from watchbill.core.waits import read_status
from watchbill.dashboard.api.prometheus import FleetCollector
from watchbill.dashboard.http.messages import Fields, Refusal, Request, Response
from watchbill.dashboard.views.readings import Readings


class Endpoints:
    def __init__(self, readings: Readings) -> None:
        self.readings = readings
        self.project = readings.project
        self.routes: dict[str, Callable[[Fields], Response]] = {
            "/metrics": self._metrics,
            "/healthz": self._health,
            "/api/hosts": self._hosts,
            "/api/status": self._status,
        }

    def answer(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET.", {"Allow": "GET, HEAD"})
        try:
            return self.routes[request.path](Fields.parse(request.query))
        except (RedisError, WatchbillError) as error:
            return Response.json({"error": str(error)}, HTTPStatus.SERVICE_UNAVAILABLE)

    def export(self, request: Request) -> Response:
        """The routes that need no password. The status is not one: it names hosts, and its alerts quote errors."""
        if request.path not in ("/metrics", "/healthz", "/api/hosts"):
            raise Refusal(HTTPStatus.NOT_FOUND, "This port serves /metrics, /healthz and /api/hosts.")
        return self.answer(request)

    def _metrics(self, query: Fields) -> Response:
        return Response.of(generate_latest(FleetCollector(self.readings)).decode(), "text/plain; version=0.0.4")

    def _health(self, query: Fields) -> Response:
        try:
            self.project.store.redis.ping()
            for name, connection in self.project.connections.items():
                self.project.redis(name).ping()
                if connection.broker:
                    connection.broker.check()
        except (RedisError, WatchbillError):
            # No address or error text: this route is open to everyone.
            return Response.json({"status": "unreachable"}, HTTPStatus.SERVICE_UNAVAILABLE)
        return Response.json({"status": "ok"})

    def _status(self, query: Fields) -> Response:
        found = self.readings.current()
        found = found.model_copy(update={"alerts": self.readings.diagnosed(found, found.alerts)})
        status = HTTPStatus.SERVICE_UNAVAILABLE if found.unreachable else HTTPStatus.OK
        return Response.json(found.model_dump(mode="json"), status)

    def _hosts(self, query: Fields) -> Response:
        config = self.project.config
        names = [query["supervisor"]] if "supervisor" in query else list(config.supervisors)
        if not set(names) <= set(config.supervisors):
            return Response.json({"error": "The config has no such supervisor."}, HTTPStatus.NOT_FOUND)
        # No alerts: KEDA gives up after 3 seconds, and they take longest when hosts are needed most.
        found = read_status(self.project)
        if found.unreachable:
            # An autoscaler would take "no jobs seen" as leave to remove every host.
            return Response.json({"error": "Redis does not answer."}, HTTPStatus.SERVICE_UNAVAILABLE)
        saturated = saturated_queues(self.project, found)
        needs = {name: demand(config, name, found, saturated) for name in names}
        hosts = max((need.hosts for need in needs.values()), default=0)
        return Response.json({"hosts": hosts, "supervisors": {name: asdict(need) for name, need in needs.items()}})

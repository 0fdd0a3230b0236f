"""/metrics, /api/status and the number of hosts needed."""

import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.web import client, program, serving

from watchbill.core.config import Config
from watchbill.core.errors import WatchbillError
from watchbill.core.scaling.capacity.host_demand import Demand, demand
from watchbill.core.status import QueueStatus, Status
from watchbill.dashboard.api import exporter, prometheus
from watchbill.dashboard.http.messages import Response
from watchbill.dashboard.http.server import Server

only_rq = pytest.mark.parametrize("framework", ["rq"])


@pytest.fixture
def port(site):
    site.configure(max_processes=2)
    server = exporter.serve(site.project(), "127.0.0.1", 0)
    with client(server.url) as web:
        yield web
    server.stop()


def samples(web):
    families = text_string_to_metric_families(web.get("/metrics").raise_for_status().text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_pass_promtool_whatever_a_queue_is_called(site, port):
    name = 'a"b\\c é'
    site.send_many("quick", [["a"]] * 3, queue=name)
    found = samples(port)
    assert found["watchbill_queue_depth", "main", name] == 3
    assert found["watchbill_queue_wait_seconds", "main", "q"] == 0
    assert ("watchbill_queue_runtime_mean_seconds", "main", name) not in found
    text = port.get("/metrics").content
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert checked.returncode == 0, checked.stderr


@only_rq
def test_labels_are_bounded_and_supervised_queues_come_first(site, port, monkeypatch):
    monkeypatch.setattr(prometheus, "MAX_QUEUES", 2)
    for name in "abcd":
        site.send("quick", "x", queue=name)
    found = samples(port)
    assert {key[2] for key in found if key[0] == "watchbill_queue_depth"} == {"q", "a"}
    assert found["watchbill_queues_omitted",] == 3


@only_rq
def test_an_outage_is_not_reported_as_empty_queues(site, server, port):
    site.send("quick", "a")
    assert port.get("/api/hosts").json() == {"hosts": 1, "supervisors": {"pool": {"hosts": 1, "processes": 1}}}
    server.stop()
    found = samples(port)
    assert found["watchbill_up", "main"] == found["watchbill_store_up",] == 0
    assert not {key[0] for key in found} & {"watchbill_queue_wait_seconds", "watchbill_hosts_needed"}
    assert port.get("/api/hosts").status_code == port.get("/healthz").status_code == 503


@only_rq
def test_the_metrics_port_has_no_pages_and_no_controls(site, port):
    assert {port.get(path).status_code for path in ["/", "/failed", "/api/status", "/api/hosts?supervisor=x"]} == {404}
    assert port.post("/actions/pause").status_code == 404
    with pytest.raises(WatchbillError, match="Cannot listen"):
        exporter.serve(site.project(), "127.0.0.1", port.base_url.port)


@only_rq
def test_the_api_gives_the_status_commands_json(site):
    site.configure()
    site.send("quick", "a")
    with serving(site.project()) as web:
        served, printed = web.get("/api/status").json(), site.ask("status")
    assert served.keys() == printed.keys()
    assert [(row.keys(), row["depth"]) for row in served["queues"]] == [(printed["queues"][0].keys(), 1)]


@pytest.mark.parametrize(
    "figures, settings, expected",
    [
        ({"depth": 0}, {}, Demand(0, 0)),
        ({"depth": 0, "held": 5}, {}, Demand(1, 1)),
        ({"depth": 500}, {}, Demand(1, 1)),
        ({"arrivals": 1200, "runtime_ms": 1000}, {}, Demand(3, 25)),
        ({"arrivals": 1200, "runtime_ms": 1000, "depth": 600}, {}, Demand(4, 35)),
        ({"arrivals": 1200, "runtime_ms": 1000}, {"balance": "simple"}, Demand(5, 25)),
        ({"arrivals": 1200, "runtime_ms": 1000}, {"fleet_max_processes": 12}, Demand(2, 12)),
        ({"depth": 15, "running": 10, "longest_running_s": 3600}, {}, Demand(3, 25)),
        ({"depth": 600, "runtime_ms": 1000, "paused": True}, {}, Demand(0, 0)),
        ({"arrivals": 1200, "runtime_ms": 1000, "running": 4, "held_by": {"downstream": 9}}, {}, Demand(1, 4)),
    ],
)
def test_hosts_follow_the_work_that_could_run(figures, settings, expected):
    supervisors = {"pool": {"queues": ["q", "idle"], "max_processes": 10, **settings}}
    config = Config(connections={"main": {"adapter": "rq", "url": "redis://unused"}}, supervisors=supervisors)
    status = Status(at=0, queues=[QueueStatus(connection="main", queue="q", **{"depth": 0} | figures)])
    assert demand(config, "pool", status) == expected


def test_the_server_stops_cleanly_if_something_else_wakes_it_just_then(monkeypatch):
    server = Server(lambda request: Response.json({}), "127.0.0.1", 0)
    server.start()
    wake = server._server.trigger._physical_pull

    def after_a_request_has_woken_it():
        wake()
        server._thread.join(0.3)
        wake()

    monkeypatch.setattr(server._server.trigger, "_physical_pull", after_a_request_has_woken_it)
    server.stop()
    assert not server._thread.is_alive()

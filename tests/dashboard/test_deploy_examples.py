"""examples/deploy, checked as far as is possible with no systemd running, no cluster and no Grafana."""

import configparser
import contextlib
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import kubernetes_validate
import pytest
import yaml
from support.waiting import until
from support.web import client, program, serving

from watchbill.core.redis.private_server import free_port

EXAMPLES = Path(__file__).parents[2] / "examples" / "deploy"
DOCUMENTS = {
    (each["kind"], each["metadata"]["name"]): each
    for each in yaml.safe_load_all((EXAMPLES / "kubernetes.yaml").read_text())
}
WORKERS, WATCHER = (DOCUMENTS["Deployment", name]["spec"]["template"] for name in ["shop-workers", "shop-watcher"])
GRACE = tomllib.loads((EXAMPLES / "watchbill.toml").read_text())["supervisors"]["default"]["shutdown_grace"]


@pytest.fixture
def framework():
    return "rq"


@pytest.fixture
def deployed(site):
    shutil.copy(EXAMPLES / "watchbill.toml", site.folder)
    site.env["REDIS_URL"] = site.url
    return site


def on_loopback(command, port):
    return [{"0.0.0.0": "127.0.0.1", "9377": str(port)}.get(word, word) for word in command]


def unit():
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(EXAMPLES / "watchbill.service")
    return parser["Service"]


def test_systemd_accepts_the_unit(tmp_path):
    copy = tmp_path / "watchbill.service"
    copy.write_text((EXAMPLES / copy.name).read_text().replace("/srv/shop/.venv/bin", str(Path(sys.executable).parent)))
    checked = subprocess.run([program("systemd-analyze"), "verify", copy], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert copy.name not in checked.stderr


def test_the_units_command_passes_the_pods_probes_and_drains_within_their_grace(deployed):
    assert int(unit()["TimeoutStopSec"]) > GRACE < WORKERS["spec"]["terminationGracePeriodSeconds"]
    [container], command, port = WORKERS["spec"]["containers"], shlex.split(unit()["ExecStart"]), free_port()
    assert container["command"][1:] == command[1:3]
    probe = container["livenessProbe"]["exec"]["command"]
    process = deployed.start(*on_loopback(command[2:], port))
    deployed.send("gated", "a", queue="default")
    until(lambda: deployed.tags("start"))
    assert deployed.run(*probe).returncode == 0
    with client(f"http://127.0.0.1:{port}") as web:
        assert 'watchbill_queue_running_jobs{connection="main",queue="default"} 1' in web.get("/metrics").text
    process.send_signal(signal.SIGTERM)
    deployed.raise_flag("go")
    assert (process.wait(60), deployed.tags("end")) == (0, ["a"])
    assert {"time", "level", "message"} <= json.loads(deployed.log(process).splitlines()[0]).keys()
    assert deployed.run(*probe).returncode != 0


def test_the_manifests_fit_the_schema_of_kubernetes():
    for (kind, _), document in DOCUMENTS.items():
        if kind != "ScaledObject":
            assert kubernetes_validate.validate(document, kubernetes_validate.utils.latest_version(), strict=True)


def test_keda_would_get_its_figure_from_the_watcher(deployed):
    scaled, service = DOCUMENTS["ScaledObject", "shop-workers"]["spec"], DOCUMENTS["Service", "shop-watcher"]
    [container], trigger, port = WATCHER["spec"]["containers"], scaled["triggers"][0]["metadata"], free_port()
    url = urlsplit(trigger["url"])
    assert ("Deployment", scaled["scaleTargetRef"]["name"]) in DOCUMENTS
    assert url.hostname == "{name}.{namespace}.svc".format(**service["metadata"])
    assert service["spec"]["selector"] == WATCHER["metadata"]["labels"]
    assert url.port == service["spec"]["ports"][0]["port"] == container["ports"][0]["containerPort"]
    deployed.send("quick", "a", queue="default")
    deployed.spawn(*on_loopback(container["command"], port))
    with client(f"http://127.0.0.1:{port}") as web:

        def ready():
            with contextlib.suppress(httpx.ConnectError):
                return web.get(container["readinessProbe"]["httpGet"]["path"]).is_success

        until(ready)
        assert web.get(f"{url.path}?{url.query}").json()[trigger["valueLocation"]] == 1


def test_grafanas_queries_parse_and_name_metrics_that_exist(site):
    text = (EXAMPLES / "grafana.json").read_text()
    queries = [target["expr"] for panel in json.loads(text)["panels"] for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": re.sub(r"\$\w+", ".*", each)} for number, each in enumerate(queries)]
    (site.folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "grafana", "rules": rules}]}))
    checked = site.run(program("promtool"), "check", "rules", "rules.yml")
    assert checked.returncode == 0, checked.stderr
    site.configure(max_processes=1)
    with serving(site.project()) as web:
        exported = set(re.findall(r"# TYPE (\w+)", web.get("/metrics").text))
    assert set(re.findall(r"watchbill_\w+", text)) <= exported

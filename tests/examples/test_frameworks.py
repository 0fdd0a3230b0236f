"""The three web examples, with the commands that docs/getting-started.md gives for them."""

import contextlib
import shutil
import tomllib
from pathlib import Path

import httpx
import pytest
from support.site import Site
from support.waiting import until

from watchbill.core.redis.private_server import free_port

EXAMPLES = Path(__file__).parents[2] / "examples"
DJANGO = "python manage.py migrate --run-syncdb", "python manage.py runserver --noreload"
COMMANDS = {
    "django_celery": DJANGO,
    "django_rq": DJANGO,
    "flask_celery": ("flask --app shop create-tables", "flask --app shop run --port"),
}


@pytest.mark.parametrize("example", COMMANDS)
@pytest.mark.slow
def test_an_order_gets_its_receipt_and_a_declined_one_does_not(example, server, tmp_path):
    folder = shutil.copytree(EXAMPLES / example, tmp_path / example, ignore=shutil.ignore_patterns("*.sqlite3"))
    prepare, serve = COMMANDS[example]
    port = free_port()
    with Site(None, server, folder) as site, httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as web:
        site.env = {"REDIS_URL": server.url, "PYTHONPATH": ""}

        def receipt(order):
            with contextlib.suppress(httpx.TransportError):
                return web.get(f"/orders/{order}")

        prepared = site.run(*prepare.split())
        assert prepared.returncode == 0, prepared.stderr
        site.spawn(*serve.split(), str(port))
        run = site.start()
        until(lambda: receipt(0))
        assert web.post("/orders", data={"email": "a@example.com", "card": "declined"}).status_code == 402
        placed = web.post("/orders", data={"email": "b@example.com"}).json()
        assert placed["job"]
        until(lambda: receipt(placed["order"]).json()["receipt_sent"])
        run.terminate()
        assert run.wait(60) == 0
        emails = next(queue for queue in site.ask("status")["queues"] if queue["queue"] == "emails")
        assert (emails["throughput"], emails["depth"], site.ask("failed", "list")) == (1, 0, [])


@pytest.mark.parametrize("example", COMMANDS)
def test_init_finds_what_the_example_config_says(example, server, tmp_path):
    folder = shutil.copytree(EXAMPLES / example, tmp_path / example, ignore=shutil.ignore_patterns("*.toml"))
    with Site(None, server, folder) as site:
        site.env = {"REDIS_URL": server.url, "PYTHONPATH": ""}
        (found,) = site.ask("init")["connections"]
    shipped = tomllib.loads((EXAMPLES / example / "watchbill.toml").read_text())
    assert found["adapter"] == shipped["connections"]["main"]["adapter"]
    assert sorted(found["queues"]) == shipped["supervisors"]["default"]["queues"]

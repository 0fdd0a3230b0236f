import pickle

import pytest

from watchbill.adapters.projects import last_resolved
from watchbill.core.config import load_config
from watchbill.core.errors import ConfigError
from watchbill.core.supervisor.master import local_socket
from watchbill.core.supervisor.master.local_socket import LocalServer

APP = """
    import os
    from celery import Celery
    app = Celery(broker=os.environ["SHOP_BROKER"])
"""


@pytest.mark.parametrize("framework", ["celery"])
def test_commands_reach_redis_while_the_app_is_broken_and_no_file_has_its_password(site, tmp_path):
    site.redis.execute_command("ACL", "SETUSER", "shop", "on", ">hunter/2", "~*", "+@all")
    site.env["SHOP_BROKER"] = site.url.replace("//", "//shop:hunter%2F2@")
    site.add_module("shop", APP)
    site.configure("[waits]\ncelery = 0.001", connection={"app": "shop:app"})
    site.send("noop", "a", queue="celery")
    site.ask("status")
    site.add_module("shop", "def broken(:")

    answer = site.run("watchbill", "check")
    assert (answer.returncode, "Long wait" in answer.stdout, "SyntaxError" in answer.stderr) == (1, True, True)
    assert site.ask("status")["queues"][0]["depth"] == 1
    assert site.ask("pause")["paused"]
    [kept] = tmp_path.glob("watchbill-brokers-*/*")
    assert b"hunter" not in kept.read_bytes()

    site.env["SHOP_BROKER"] = site.env["SHOP_BROKER"].removesuffix("0") + "1"
    assert site.run("watchbill", "status").returncode == 2


def test_a_password_that_only_the_app_knows_is_not_written_down(site, tmp_path, monkeypatch):
    site.configure()
    config, project = load_config(site.folder / "watchbill.toml"), site.project()
    project.config = config
    last_resolved.remember(project)
    project.connections["main"].transport.endpoint.options["password"] = "only-in-the-source"
    last_resolved.remember(project)
    assert not [*tmp_path.glob("watchbill-brokers-*/*")]

    def broken(_):
        raise ConfigError("SyntaxError")

    monkeypatch.setattr(last_resolved, "open_project", broken)
    with pytest.raises(ConfigError):
        last_resolved.open_or_recall(config, print)


def test_a_run_whose_connections_this_release_cannot_load_is_passed_over(tmp_path, monkeypatch):
    config = tmp_path / "watchbill.toml"
    monkeypatch.setattr(pickle, "dumps", lambda _: b"cwatchbill.no_such_module\nCeleryBroker\n.")
    server = LocalServer(config, None, dict)
    try:
        assert local_socket._sockets(config)
        assert local_socket.local_connections(config) == {}
    finally:
        server.close()

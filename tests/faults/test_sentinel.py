import contextlib
import subprocess

import pytest
from redis import Redis, RedisError
from support.trouble import REPEATABLE
from support.waiting import until

from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.private_server import RedisServer, free_port


@pytest.fixture
def replica(server, tmp_path):
    server.client.config_set("repl-diskless-sync-delay", 0)
    with RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", str(server.port)) as running:
        until(lambda: running.client.info()["master_link_status"] == "up")
        yield running


@pytest.fixture
def sentinel(server, replica, site, tmp_path):
    """A Sentinel that is ready to fail over, with the site pointed at it."""
    port, file = free_port(), tmp_path / "sentinel.conf"
    file.write_text(
        f"bind 127.0.0.1\nport {port}\ndir {tmp_path / 'replica'}\n"
        f"sentinel monitor primary 127.0.0.1 {server.port} 1\nsentinel down-after-milliseconds primary 3000\n"
    )
    command = [server.binary, file, "--sentinel"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process, Redis(port=port, protocol=2) as client:

        def knows_the_replica():
            with contextlib.suppress(RedisError):
                return [each for each in client.sentinel_slaves("primary") if each["master-link-status"] == "ok"]

        try:
            until(knows_the_replica)
            site.url = f"sentinel://127.0.0.1:{port}/0?master_name=primary"
            site.redis = Endpoint.from_url(site.url).connect()
            site.env["SITE_REDIS_URL"] = address = site.url.partition("?")[0]
            site.celery_conf |= {"broker_url": address, "broker_transport_options": {"master_name": "primary"}}
            yield client
        finally:
            process.kill()


def failed_over(sentinel, replica):
    until(lambda: sentinel.sentinel_master("primary")["port"] == replica.port)


@pytest.mark.slow
def test_the_fleet_follows_a_failover_after_the_primary_dies(site, sentinel, fleet, server, replica):
    fleet.configure(REPEATABLE)
    runs = [fleet.start(host) for host in "ab"]
    fleet.running("gated", "report")
    assert not any("Lost Redis" in site.log(run) for run in runs)
    server.client.set("replicated", 1)
    until(lambda: replica.client.exists("replicated"))
    server.stop()
    failed_over(sentinel, replica)
    fleet.project = site.project()
    fleet.outlast_a_lease(1.5)
    fleet.finishes_once("report")
    fleet.serves()
    for run in runs:
        fleet.says(run, "Reconnected to Redis at sentinel master primary")


@pytest.mark.slow
def test_a_planned_failover_under_load_loses_and_doubles_nothing(site, sentinel, fleet, replica):
    """The old primary goes on accepting writes, and then forgets them."""
    fleet.configure()
    tags = [f"job{n:03}" for n in range(80)]
    if site.framework == "rq":
        site.send_many("sleep", [(tag, 0.05) for tag in tags])
    else:
        with site.celery() as app:
            for tag in tags:
                sequel = app.signature("jobs.quick", [f"after-{tag}"], immutable=True, queue="q")
                app.send_task("jobs.sleep", [tag, 0.05], queue="q", chain=[sequel])
        tags = sorted([*tags, *(f"after-{tag}" for tag in tags)])
    run = fleet.start()
    until(lambda: len(site.tags("end")) > 5)
    sentinel.execute_command("SENTINEL", "FAILOVER", "primary")
    failed_over(sentinel, replica)
    fleet.project = site.project()
    fleet.settle()
    assert sorted(site.tags("start")) == tags
    assert fleet.failed() == []
    assert "failing over" in site.log(run)

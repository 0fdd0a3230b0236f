"""A broker_url that lists several servers: no job on a later one goes unnoticed."""

from support.looking import only_celery
from support.waiting import until
from support.watching import Watcher

from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.private_server import RedisServer

pytestmark = only_celery


def send_to(site, url, tag):
    with site.celery() as app, app.connection_for_write(url) as connection:
        app.send_task("jobs.quick", [tag], queue="q", connection=connection)


def test_jobs_on_a_later_server_make_the_wait_unknown_and_copies_do_not(site, tmp_path):
    with RedisServer(tmp_path / "later") as later:
        site.celery_conf = {"broker_read_url": f"{site.url};{later.url}"}
        site.configure(connection={"queues": ["q"]})
        others = tuple(Endpoint.from_url(url) for url in (site.url, later.url))  # the first is the watched one again
        watcher = Watcher(site, other_servers=others)
        watcher.send()
        assert watcher.row().depth == 1

        send_to(site, later.url, "stranded")
        checked = site.run("watchbill", "check")
        assert checked.returncode == 2 and f"jobs are on {others[1]}" in checked.stderr

        site.redis.config_set("repl-diskless-sync-delay", 0)
        later.client.replicaof("127.0.0.1", others[0].options["port"])
        until(lambda: later.client.info("replication")["master_link_status"] == "up")
        watcher.restart()
        assert watcher.row().depth == 1

    watcher.restart()
    assert watcher.row().depth == 1


def test_a_connection_for_each_server_follows_the_producers(site, tmp_path):
    with RedisServer(tmp_path / "first") as first:
        site.celery_conf = {"broker_url": f"{first.url};{site.url}"}
        extra = f"""
            [store]
            url = "{first.url}"
            [connections.spare]
            adapter = "celery"
            app = "celery_site:app"
            url = "{site.url}"
            [supervisors.spare]
            connection = "spare"
            queues = ["q"]
            max_processes = 1
        """
        site.configure(extra, {"url": first.url}, max_processes=1)
        config = site.folder / "watchbill.toml"
        config.write_text(config.read_text().replace("[supervisors.pool]", '[supervisors.pool]\nconnection = "main"'))
        site.start()
        site.send("quick", "before")
        until(lambda: site.tags("end") == ["before"])
    site.send("quick", "after")
    until(lambda: site.tags("end") == ["before", "after"])

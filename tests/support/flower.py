"""A real Flower beside a site's fleet."""

from support.loopback import client_of
from support.waiting import until
from watchbill.core.redis.private_server import free_port


def start_flower(site):
    """Returns a client of its API."""
    site.env["FLOWER_UNAUTHENTICATED_API"], port = "true", free_port()
    site.spawn("celery", "-A", "celery_site", "flower", "--address=127.0.0.1", f"--port={port}")
    return client_of(port)


def task_in(flower, id):
    answer = flower.get(f"/api/task/info/{id}")
    return answer.json() if answer.is_success else {}


def three_tasks(site, flower):
    """The ids of one that Flower shows as succeeded, one as failed, and one as running."""
    # Flower switches events on by itself, a few seconds after it starts.
    until(lambda: site.send("quick", "probe") and flower.get("/api/tasks").json(), step=0.3)
    ids = site.send("quick", "j"), site.send("flaky", "f"), site.send("gated", "long")
    until(lambda: [task_in(flower, id).get("state") for id in ids] == ["SUCCESS", "FAILURE", "STARTED"])
    return ids

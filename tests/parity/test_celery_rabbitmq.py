"""What only RabbitMQ has, on `celery worker` and on `watchbill run`."""

import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from celery import chord
from kombu import Exchange, Queue
from parity.celery_side import compare, prepare, see_results, start
from parity.harness import Difference
from support.waiting import until

MAIN_PROCESS = "`task_received`, and the other task signals of Celery's main process"
TOPICS = Exchange("topics", "topic")


def project(side, queue_type, **conf):
    """Returns a producer's app, which has declared the application's queues."""
    conf |= {"site_queue_type": queue_type, "broker_native_delayed_delivery_queue_type": "classic"}
    app = prepare(side, "parity_routes", **conf)
    arguments = {"x-queue-type": queue_type, "x-dead-letter-exchange": "dead"}
    app.conf.task_queues = [
        Queue("q", TOPICS, "q.#", queue_arguments=arguments),
        Queue("dead", Exchange("dead", "fanout")),
        Queue("ranked", TOPICS, "ranked", max_priority=9),
    ]
    with app.connection() as connection:
        for queue in app.conf.task_queues:
            queue(connection.default_channel).declare()
    return app


def see_dead_letters(side, count):
    until(lambda: side.rabbit.depth("dead") >= count)
    with side.rabbit.connect() as connection:
        while message := connection.default_channel.basic_get("dead", no_ack=True):
            headers, [death] = message.headers, message.headers["x-death"]
            assert isinstance(death.pop("time"), datetime)
            first = {name: value for name, value in headers.items() if name.startswith("x-first")}
            route = message.delivery_info["exchange"], message.delivery_info["routing_key"]
            side.see(headers["id"], death=death, first=first, route=route, body=message.body, odd=headers.get("odd"))
            side.see(headers["id"], properties=sorted(message.properties))


def test_classic_queues_with_rpc_results(tmp_path, rabbit_node):
    def play(side):
        app = project(side, "classic", result_backend="rpc://")
        for priority in (1, 9, 0, 5, 9):
            app.send_task("parity_routes.in_order", [priority], queue="ranked", priority=priority, task_id="order")
        app.send_task("parity_tasks.echo", ["expired"], task_id="expired", expires=0.01)
        until(lambda: side.rabbit.depth("dead"))
        start(side, "--prefetch-multiplier=1", queues=["q", "ranked", "everyone"], processes=1)
        until(lambda: side.runs("order") == 5)

        def send(task, case, *args, **options):
            return app.send_task(task, [case, *args], task_id=case, **options)

        send("parity_routes.routed", "broadcast", exchange="everyone", routing_key="all", declare=[])
        odd = [b"\xff", Decimal("1.5"), datetime(2030, 1, 1, tzinfo=UTC), {"__type__": None}]
        send("late", "rejected", "reject", headers={"odd": odd}, expiration=600)
        send("late_no_ack", "no ack on failure", "raise")
        send("plain", "rejected after its ack", "reject")
        send("nobody", "unknown")
        until(lambda: app.control.revoke("revoked", reply=True, limit=1))
        revoked = send("parity_tasks.echo", "revoked")
        chain = app.signature("parity_tasks.add", (1, 2), task_id="link") | app.signature(
            "parity_tasks.add", (3,), task_id="chain"
        )
        results = [send("parity_routes.routed", "retried", 1, 0.1, routing_key="q.eu"), chain.delay(), revoked]
        side.see("results", values=[repr(result.get(60, propagate=False)) for result in results])
        until(lambda: side.runs("broadcast"))
        see_dead_letters(side, 4)
        side.stop()

    moved = ["task_received", "task_revoked", "task_unknown", "task_failure"]
    differences = [Difference(MAIN_PROCESS, "where", name, ["job"]) for name in moved]
    differences.append(Difference(MAIN_PROCESS, "revoked", "hooks", ["task_received", "task_revoked"]))
    compare(tmp_path, play, differences, rabbit_node)


@pytest.mark.slow
def test_quorum_queues_with_native_delayed_delivery(tmp_path, rabbit_node):
    def play(side):
        app = project(side, "quorum", result_backend=side.site.url)
        start(side, processes=2)
        if side.stock:  # by then it has bound its queue for delayed delivery; `run` has once it says that it runs
            until(lambda: app.control.ping(limit=1))
        app.send_task("parity_tasks.punctual", ["countdown", time.time() + 1], task_id="countdown", countdown=2)
        app.send_task("parity_routes.routed", ["retried", 2, 1], task_id="retried")
        app.send_task("late", ["rejected", "reject"], task_id="rejected")
        members = [app.signature("parity_tasks.add", (n, n), task_id=f"member {n}") for n in range(3)]
        chord(members, app=app)(app.signature("parity_tasks.total", task_id="chord"))
        see_dead_letters(side, 1)
        see_results(side, app, *[["countdown", "retried", "chord"]] * 2)

    moved = ["task_received", "task_failure"]
    compare(tmp_path, play, [Difference(MAIN_PROCESS, "where", name, ["job"]) for name in moved], rabbit_node)

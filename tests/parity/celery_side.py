"""What the Celery parity tests share. Only `raw` and `waiting` know which broker it is."""

import base64
import json
import uuid
from collections import defaultdict

from amqp import Message
from kombu.serialization import dumps
from parity.harness import mismatches, observe
from support.waiting import until


def compare(folder, play, differences, node=None):
    """Hooks in two processes have no order, so a case has only their names. The case "where" has their processes."""
    sides = [observe("celery", folder, play, stock=stock, node=node) for stock in (True, False)]
    for side in sides:
        where = defaultdict(set)
        for aspects in side.values():
            fired = [hook.split(" in ") for hook in aspects.get("hooks", ())]
            aspects["hooks"] = sorted(name for name, _ in fired)
            for name, process in fired:
                where[name].add(process)
        side["where"] = {name: sorted(processes) for name, processes in where.items()}
    assert any("runs" in aspects for aspects in sides[0].values()), "no job ran on the stock worker"
    lines = mismatches(*sides, differences)
    assert not lines, "\n".join(["Watchbill and the stock worker disagree:", *lines])


def prepare(side, module, **conf):
    """Returns a producer's app."""
    site = side.site
    site.celery_conf = {"broker_url": site.broker_url, "task_default_queue": "q", **conf}
    site.modules.append(module)
    return site.celery()


def start(side, *flags, queues=("q",), processes=None, pool=None, toml=""):
    table = {"queues": list(queues), "worker_args": list(flags)}
    table |= {"min_processes": processes // len(queues), "max_processes": processes} if processes else {}
    side.site.configure(toml, **table, **({"pool": pool} if pool else {}))
    sizing = [*(["-c", str(processes)] if processes else []), *(["-P", pool] if pool else [])]
    quiet = ["--without-gossip", "--without-mingle"]
    side.start("celery", "-A", "celery_site", "worker", "-Q", ",".join(queues), *quiet, *sizing, *flags)


def raw(side, id, body, serializer="json", encoded=True, **envelope):
    """Send a message as a producer in another language might. It has no `headers` unless they are given."""
    content_type, encoding, data = dumps(body, serializer)
    data = data.encode() if isinstance(data, str) else data
    if side.rabbit:
        with side.rabbit.connect() as connection:
            known = {"content_type": content_type, "content_encoding": encoding, "correlation_id": id}
            message = Message(data, application_headers=envelope.get("headers"), **known)
            connection.channel().basic_publish_confirm(message, "", "q")
        return
    properties = {"correlation_id": id, "delivery_tag": str(uuid.uuid4())}
    properties |= {"delivery_info": {"exchange": "", "routing_key": "q"}}
    properties |= {"body_encoding": "base64"} if encoded else {}
    message = {"content-type": content_type, "content-encoding": encoding, "properties": properties}
    message["body"] = (base64.b64encode(data) if encoded else data).decode()
    side.site.redis.lpush("q", json.dumps(message | envelope))


def waiting(side):
    if side.rabbit:
        return side.rabbit.depth("q") + side.site.project().ledger("main").summaries(["q"])["q"].listed
    return side.site.redis.llen("q")


def see_results(side, app, cases, ready):
    """Wait until the cases in `ready` have their last state, stop the worker, and record how all of them ended."""
    until(lambda: all(app.AsyncResult(case).ready() for case in ready) and not waiting(side))
    side.stop()
    for case in cases:
        meta = app.backend.get_task_meta(case)
        result = meta["result"]
        side.see(
            case, state=meta["status"], result=type(result).__name__ if isinstance(result, BaseException) else result
        )

import os
import zlib
from collections import defaultdict

import pytest
from hypothesis import settings
from support.site import Site

from watchbill.core.redis.private_server import RedisServer, embedded_binary

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")

# These start real fleets. To keep CI short, `make test` runs each on one framework, and `make test-all` on both.
ONE_FRAMEWORK_IN_CI = {"compat", "dashboard", "doctor", "faults", "policies", "scaling", "supervisor", "upgrade"}


@pytest.fixture(autouse=True)
def no_outside_config(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("WATCHBILL_", "CELERY_", "RQ_", "DJANGO_", "SLACK_", "REDIS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def server(tmp_path):
    """TEST_SERVER=valkey takes the embedded Valkey, even where there is a redis-server."""
    binary = embedded_binary() if os.environ.get("TEST_SERVER") == "valkey" else None
    with RedisServer(tmp_path / "redis", binary=binary) as running:
        yield running


@pytest.fixture(params=["celery", "rq"])
def framework(request):
    return request.param


@pytest.fixture
def site(framework, server, tmp_path):
    """A project folder for each framework. Parametrize `framework` to have only one."""
    with Site(framework, server, tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def rabbit_node(tmp_path_factory):
    """The run's one RabbitMQ node. A test that restarts it or raises an alarm starts a RabbitNode of its own."""
    # Imported here, since the tests of the oldest libraries have no httpx.
    from support.rabbitmq import shared_node

    base = tmp_path_factory.getbasetemp()
    with shared_node((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "rabbitmq") as node:
        yield node


@pytest.fixture
def rabbit(rabbit_node):
    """A vhost for this test alone."""
    with rabbit_node.vhost() as vhost:
        yield vhost


@pytest.fixture
def rabbit_site(rabbit, server, tmp_path):
    """A Celery project whose broker is `rabbit`. Its `url` and `redis` are a Redis, to name as the store."""
    with Site("celery", server, tmp_path) as made:
        made.celery_conf["broker_url"] = rabbit.url
        yield made


def pytest_itemcollected(item):
    if "rabbit_node" in item.fixturenames:
        item.add_marker("rabbitmq")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    by_test = defaultdict(lambda: defaultdict(list))
    for item in items:
        if item.path.parent.name in ONE_FRAMEWORK_IN_CI and hasattr(item, "callspec"):
            by_test[item.path, item.originalname][item.callspec.params.get("framework")].append(item)
    for (_, name), cases in by_test.items():
        if {"celery", "rq"} <= cases.keys():
            for item in cases[("celery", "rq")[zlib.crc32(name.encode()) % 2]]:
                item.add_marker("slow")

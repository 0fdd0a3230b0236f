import os

import pytest
from hypothesis import settings
from support.site import Site

from watchbill.core.redis.private_server import RedisServer, embedded_binary

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_outside_config(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("WATCHBILL_", "CELERY_", "RQ_", "DJANGO_", "SLACK_", "REDIS_")):
            monkeypatch.delenv(name)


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

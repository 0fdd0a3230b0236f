import pytest
from support.trouble import Fleet

from watchbill.core.redis.private_server import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "redis", "--appendonly", "yes") as running:
        yield running


@pytest.fixture
def fleet(site):
    with Fleet(site) as made:
        yield made

import pytest
from support.fake_slack import FakeSlack


@pytest.fixture
def slack(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # where a checker keeps what it last saw of the store
    with FakeSlack() as fake:
        yield fake


@pytest.fixture
def site(rabbit_site, rabbit):
    return rabbit_site.run_on(rabbit.url)


@pytest.fixture
def bench(site, rabbit):
    from support.transfers import RabbitBench

    return RabbitBench(site, rabbit)

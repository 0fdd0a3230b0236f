import pytest


@pytest.fixture
def site(rabbit_site, rabbit):
    return rabbit_site.run_on(rabbit.url)


@pytest.fixture
def bench(site, rabbit):
    from support.transfers import RabbitBench

    return RabbitBench(site, rabbit)

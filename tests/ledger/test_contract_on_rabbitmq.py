"""The same promises, where the jobs come from RabbitMQ and go back to it."""

import pytest
from ledger import test_contract
from support.looking import only_rq
from support.transfers import RabbitBench

globals().update(
    (name, test)
    for name, test in vars(test_contract).items()
    if name.startswith("test_") and only_rq.mark not in getattr(test, "pytestmark", ())
)


@pytest.fixture
def framework():
    return "celery"


@pytest.fixture
def bench(site, rabbit):
    return RabbitBench(site.run_on(rabbit.url), rabbit)

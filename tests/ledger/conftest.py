import pytest
from support.ledgers import Bench


@pytest.fixture
def bench(site):
    return Bench(site)

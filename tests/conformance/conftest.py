import pytest
from support.watching import Watcher


@pytest.fixture
def watcher(site):
    return Watcher(site)

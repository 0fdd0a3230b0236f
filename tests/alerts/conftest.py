import tempfile

import pytest
from support.fake_slack import FakeSlack


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    """The alert about an unreachable Redis is kept in a file there."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def framework():
    """Alerts see only statuses, so one framework serves unless a test asks for both."""
    return "rq"


@pytest.fixture
def slack():
    with FakeSlack() as running:
        yield running

import pytest
from support.fake_slack import FakeSlack


@pytest.fixture
def slack(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # where a checker keeps its alert about an unreachable Redis
    with FakeSlack() as running:
        yield running

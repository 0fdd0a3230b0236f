"""A project's .env is read, under the real environment."""

import os

import pytest

from watchbill.core.config import env_file
from watchbill.core.errors import ConfigError

RQ = '[connections.main]\nadapter = "rq"\nurl = "${REDIS_URL:-redis://fallback}"\n'


@pytest.fixture
def url(load):
    yield lambda top="", **options: load("", connection=top + RQ, **options).connections["main"].url
    env_file.export({})


@pytest.mark.parametrize(
    "text", ["REDIS_URL=redis://h", "\ufeffexport REDIS_URL='redis://h'\r\n", "H=h\nREDIS_URL=redis://${H} # ours"]
)
def test_the_config_takes_its_variables_and_a_users_process_is_left_as_it_was(url, tmp_path, text):
    (tmp_path / ".env").write_text(text)
    assert url() == "redis://h"
    assert "REDIS_URL" not in os.environ


def test_the_real_environment_wins(url, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("REDIS_URL=redis://h")
    monkeypatch.setenv("REDIS_URL", "redis://real")
    assert url(export=True) == os.environ["REDIS_URL"] == "redis://real"


def test_each_reading_replaces_what_the_last_exported(url, tmp_path):
    (tmp_path / ".env").write_text("REDIS_URL=redis://old\nREDIS_GONE=1")
    url(export=True)
    assert os.environ["REDIS_GONE"] == "1"
    (tmp_path / ".env").write_text("REDIS_URL=redis://new")
    assert url(export=True) == os.environ["REDIS_URL"] == "redis://new"
    assert "REDIS_GONE" not in os.environ


def test_files_that_disagree_about_redis_are_refused_until_one_is_chosen(url, tmp_path):
    (tmp_path / ".env").write_text("REDIS_URL=redis://:hunter2@dev")
    (tmp_path / ".env.example").write_text("REDIS_URL=redis://example")
    assert url(export=True) == "redis://:hunter2@dev"
    (tmp_path / ".env.production").write_text("REDIS_URL=redis://live")
    with pytest.raises(ConfigError, match=r"\.env\.production give REDIS_URL different") as refused:
        url(export=True)
    assert "hunter2" not in str(refused.value)
    assert url('env_file = ".env.production"\n', export=True) == "redis://live"
    with pytest.raises(ConfigError, match="env_file: names a file that cannot be read"):
        url('env_file = ".env.prod"\n', export=True)
    assert url("env_file = false\n", export=True) == "redis://fallback"


def test_a_virtual_environment_of_that_name_is_no_env_file(url, tmp_path):
    (tmp_path / ".env").mkdir()
    assert url(export=True) == "redis://fallback"


def test_another_encoding_is_named(url, tmp_path):
    (tmp_path / ".env").write_text("REDIS_URL=redis://h", "utf-16")
    with pytest.raises(ConfigError, match=r"\.env is not UTF-8"):
        url()

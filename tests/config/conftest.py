import textwrap

import pytest
from support.projects import Folder

from watchbill.core.config import load_config
from watchbill.core.errors import ConfigError

CONNECTION = '[connections.main]\nadapter = "celery"\napp = "shop:app"\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return Folder(tmp_path / "project")


@pytest.fixture
def load(tmp_path):
    def load(text, env=None, connection=CONNECTION, **options):
        (tmp_path / "watchbill.toml").write_text(connection + textwrap.dedent(text))
        return load_config(tmp_path / "watchbill.toml", env, **options)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    def refusal(*arguments, **options):
        with pytest.raises(ConfigError) as raised:
            load(*arguments, **options)
        assert str(tmp_path / "watchbill.toml") in str(raised.value)
        return str(raised.value)

    return refusal

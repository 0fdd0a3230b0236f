import pytest

from watchbill.core.config import find_config, load_config
from watchbill.core.errors import ConfigError

TEXT = '[connections.main]\nadapter = "rq"\nurl = "redis://cache"\n[waits]\n"größe" = "2m"\n'
IN_PYPROJECT = TEXT.replace("[", "[tool.watchbill.")


def test_the_nearest_config_above_is_found(folder, monkeypatch):
    folder.write({"pyproject.toml": IN_PYPROJECT, "a/pyproject.toml": 'project.dependencies = ["watchbill"]'})
    folder.write({"a/b/pyproject.toml": "not even [ toml"})
    monkeypatch.chdir(folder.path / "a/b")
    assert load_config().path == folder.path / "pyproject.toml"
    assert load_config().waits == {"größe": 120}
    folder.write({"watchbill.toml": TEXT})
    assert find_config() == folder.path / "watchbill.toml"


def test_a_named_file_beats_the_variable_which_beats_the_search(folder, monkeypatch):
    folder.write({"watchbill.toml": TEXT, "a.toml": TEXT, "b.toml": TEXT})
    monkeypatch.chdir(folder.path)
    monkeypatch.setenv("WATCHBILL_CONFIG", "a.toml")
    assert (load_config().path.name, load_config("b.toml").path.name) == ("a.toml", "b.toml")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "w.toml").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_config(tmp_path / "w.toml").waits == {"größe": 120}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (TEXT.encode("cp1252"), "at line 5.*Save it as UTF-8"),
        (TEXT.encode("utf-16"), "Save it as UTF-8"),
        (b"[waits]\na = 5m\n", "not valid TOML.*line 2"),
        (b"", "connections: is missing"),
        (b"#" * (2 << 20), "larger than"),
        (b"a = " + b"[" * 5000 + b"]" * 5000, "nested"),
        (b"a" + b".a" * 200_000 + b" = 1", "nested"),
        (b"a" + b".a" * 20 + b" = 1", "nested"),
        (b"a = " + b"9" * 5000, "not valid TOML"),
    ],
    ids=range(9),
)
def test_an_unusable_file_is_named_with_the_cause(tmp_path, content, said):
    (tmp_path / "w.toml").write_bytes(content)
    with pytest.raises(ConfigError, match=f"w.toml.*{said}"):
        load_config(tmp_path / "w.toml")


@pytest.mark.parametrize(
    ("name", "said"), [("absent", "No such file"), (".", "directory"), ("pyproject.toml", "has no")]
)
def test_a_named_path_that_is_no_config_says_why(folder, name, said):
    folder.write({"pyproject.toml": "[project]"})
    with pytest.raises(ConfigError, match=said):
        load_config(folder.path / name)

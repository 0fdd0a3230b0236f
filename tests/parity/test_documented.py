"""Every difference that a parity test declares is a starred row of docs/compatibility.md, and no other row is."""

import ast
import importlib
import re
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "compatibility.md"


def declared_titles(file):
    """Read from the source, because most differences are built inside tests that start workers."""
    calls = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call)]
    for title in [call.args[0] for call in calls if ast.unparse(call.func) == "Difference"]:
        is_named = isinstance(title, ast.Name)
        yield getattr(importlib.import_module(f"parity.{file.stem}"), title.id) if is_named else ast.literal_eval(title)


def test_the_declared_differences_are_the_starred_rows():
    files = set(HERE.glob("*.py")) - {HERE / "test_harness.py"}  # whose differences are made up
    declared = {title for file in files for title in declared_titles(file)}
    assert declared
    assert declared == set(re.findall(r"^\| (.+?) \| \\\* ", PAGE.read_text(), re.MULTILINE))

"""Which env file a project's application reads."""

import re
from pathlib import Path

from watchbill.adapters.loading.sources import Source
from watchbill.core.config import env_file

_LOADS_ONE = re.compile(rb"dotenv|read_env|env_file|RepositoryEnv")
_NAMED = re.compile(rb"""["'/](\.env[.\w{}%-]*|[\w{}%-]+\.env)["']""")


def choose(project: Path, files: list[Source]) -> str | bool | None:
    """The config's `env_file`: None where the default is right, and False where the source does not tell."""
    code = [file for file in files if file.path.suffix == ".py"]
    names = {name.decode() for file in code if _LOADS_ONE.search(file.text) for name in _NAMED.findall(file.text)}
    names = {name for name in names if not name.endswith(("test", "example"))} or {env_file.NAME}
    if any(re.search(r"[{%]|\.$", name) for name in names):
        return False
    folders = {folder for file in code for folder in file.path.parents}
    there = [file.path for file in files if file.path.name in names and file.path.parent in {project, *folders}]
    if len(there) > 1 or (not there and names != {env_file.NAME}):
        return False
    chosen = there[0].relative_to(project).as_posix() if there else env_file.NAME
    return chosen if chosen != env_file.NAME or (there and env_file.others(project)) else None

"""Recognising a management command that a project runs in place of django-rq's `rqworker`."""

import re
from pathlib import Path

ADVICE = (
    "Read it. Move what it does at start, such as scheduling jobs, to a step of your deploy or to a module in "
    "`preload`. Until then, keep one such worker running."
)
_STARTS_A_WORKER = re.compile(
    rb"django_rq\.management\.commands\b.*rqworker|call_command\(.rqworker|(?s:\b(django_)?rq\b.*\.work\()"
)


def is_worker_command(file: Path) -> bool:
    if file.parts[-3:-1] != ("management", "commands") or file.suffix != ".py" or not file.is_file():
        return False
    return file.stem.startswith("rqworker") or bool(_STARTS_A_WORKER.search(file.read_bytes()))


def describe(file: Path) -> str:
    return f"The project has its own {file.stem} command, in {file}. `watchbill run` does not call it."

"""The config that `watchbill init` writes."""

import json
import os
import re
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from watchbill.adapters.scanning.found import Found

_COMMENTS = {
    "app": "the broker and its settings are read from it",
    "preload": "imported once, before workers are forked, as the worker command does",
    "scheduler": "`watchbill run` sends the periodic jobs, each once however many hosts run it",
    "waits": "another connection on this broker alerts on these",
    "balance": "queues are taken in this order",
    "min_processes": "for each queue, or in all with balance = false",
    "max_processes": "in all",
}
# Any other ${ is the project's own text.
_MAY_HOLD_VARIABLES = ("url", "django_settings", "min_processes", "max_processes")
OPTIONAL_STORE = "${WATCHBILL_STORE_URL:-}"
_WHY_A_STORE = "# `run` records RabbitMQ's jobs in this Redis. While it is empty, `watch` keeps state on this host.\n"
_ALERTS = """[waits]  # alert when a queue's oldest job has waited this many seconds; 0 mutes
"*" = 60

[alerts.slack]
webhook_url = "${SLACK_WEBHOOK_URL:-}"  # while this is empty, nothing is sent
"""


@dataclass
class Draft:
    connections: dict[str, Found]
    store_url: str | None = None
    env_file: str | bool | None = None
    notes: list[str] = field(default_factory=list)

    def move(self, project: Path, folder: Path) -> None:
        """Make the paths right for a config that is kept in `folder`."""
        if folder != project:
            for found in self.connections.values():
                roots = found.table["pythonpath"] or ["."]
                found.table["pythonpath"] = [os.path.relpath(project / root, folder) for root in roots]
            if self.env_file or (self.env_file is None and (project / ".env").is_file()):
                self.env_file = os.path.relpath(project / str(self.env_file or ".env"), folder)

    def supervisors(self) -> dict[str, dict[str, Any]]:
        named: dict[str, dict[str, Any]] = {}
        several = len(self.connections) > 1
        for connection, found in self.connections.items():
            for each in found.supervisors:
                own = each.command.name if each.command and len(found.supervisors) > 1 else ""
                stem = re.sub(r"[^A-Za-z0-9_-]", "", own)[:40] or (connection if several else "default")
                name = next(name for number in count(1) if (name := f"{stem}_{number}".removesuffix("_1")) not in named)
                named[name] = {"connection": connection if several else None, **each.table}
        return named

    def text(self) -> str:
        tables = ["# Start it with `watchbill run`, and check it with `watchbill doctor`.\n"]
        if self.env_file is not None:
            tables.append(f"env_file = {_written(self.env_file)}\n")
        tables += [_table(f"connections.{name}", found.table) for name, found in self.connections.items()]
        tables += [_table(f"supervisors.{name}", table) for name, table in self.supervisors().items()]
        if self.store_url:
            why = _WHY_A_STORE if self.store_url == OPTIONAL_STORE else "# The Redis that holds fleet-wide state.\n"
            tables.append(why + _table("store", {"url": self.store_url}))
        return "\n".join([*tables, _ALERTS])

    def needed_variables(self) -> list[str]:
        return sorted(set(re.findall(r"(?<!\$)\$\{(\w+)\}", self.text())))


def _table(name: str, values: dict[str, Any]) -> str:
    lines = [f"[{name}]"]
    for key, value in values.items():
        if value not in (None, [], {}, ""):
            written = _written(value) if key in _MAY_HOLD_VARIABLES else _written(value).replace("${", "$${")
            lines.append(f"{key} = {written}" + (f"  # {_COMMENTS[key]}" if key in _COMMENTS else ""))
    return "\n".join([*lines, ""])


def _written(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_written(key)} = {_written(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

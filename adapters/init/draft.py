"""What was found in a project, and the config that says so."""

import json
import os
import re
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from watchbill.adapters.init.options import Options
from watchbill.adapters.init.shell import Command
from watchbill.core.config.supervisors import MAX_PROCESSES
from watchbill.core.redis.endpoint import Endpoint

_COMMENTS = {
    "app": "the broker and its settings are read from it",
    "preload": "imported once, before workers are forked, as the worker command does",
    "waits": "another connection on this Redis alerts on these",
    "balance": "queues are taken in this order",
    "min_processes": "for each queue, or in all with balance = false",
    "max_processes": "in all",
}
# Any other ${ is the project's own text.
_MAY_HOLD_VARIABLES = ("url", "django_settings", "min_processes", "max_processes")
_ALERTS = """[waits]  # alert when a queue's oldest job has waited this many seconds; 0 mutes
"*" = 60

[alerts.slack]
webhook_url = "${SLACK_WEBHOOK_URL:-}"  # while this is empty, nothing is sent
"""


@dataclass
class Supervisor:
    table: dict[str, Any]
    command: Command | None = None


@dataclass
class Found:
    """One connection."""

    table: dict[str, Any]
    queues: list[str]
    endpoint: Endpoint | None = None
    notes: list[str] = field(default_factory=list)
    supervisors: list[Supervisor] = field(default_factory=list)

    def add(self, table: dict[str, Any], options: Options) -> None:
        """A worker command's supervisor, less the queues that another deployment's commands serve already."""
        command = options.command
        elsewhere = [
            each for each in self.supervisors if each.command and each.command.deployment != command.deployment
        ]
        served = {queue for each in elsewhere for queue in each.table["queues"]}
        if (twice := [queue for queue in table["queues"] if queue in served]) and all(
            each.table != table for each in elsewhere
        ):
            self.notes.append(f"Left out how {command.where} serves {', '.join(twice)}: another command was taken.")
        table = {**table, "queues": [queue for queue in table["queues"] if queue not in served]}
        if not table["queues"]:
            return
        self.notes += [note for note in options.notes() if note not in self.notes]
        counts = ("min_processes", "max_processes")
        for twin in self.supervisors:
            alike = {**twin.table, **dict.fromkeys(counts)} == {**table, **dict.fromkeys(counts)}
            if alike and all(type(each.get(key)) is int for each in (twin.table, table) for key in counts):
                twin.table |= {key: options.capped(twin.table[key] + table[key]) for key in counts}
                return
        self.supervisors.append(Supervisor(table, command))

    @property
    def deployments(self) -> set[str]:
        return {each.command.deployment for each in self.supervisors if each.command}

    @property
    def served(self) -> list[str]:
        return list(dict.fromkeys(queue for each in self.supervisors for queue in each.table["queues"]))


def sized(queues: list[str], most: int | str, least: int | None, *, in_order: bool) -> dict[str, Any]:
    """A pool like a stock worker's, in which any process may serve any of the queues."""
    table: dict[str, Any] = {"queues": queues, "balance": False if in_order and len(queues) > 1 else None}
    if in_order or len(queues) == 1:
        return {**table, "min_processes": most if least is None else least, "max_processes": most}
    # A floor would keep processes from the other queues, so the pool has none, and grows as soon as a job waits.
    return {**table, "min_processes": 0, "max_processes": most, "wait_target": 1}


def unsized(queues: list[str]) -> dict[str, Any]:
    """For a project that does not say how many processes it runs."""
    return {"queues": queues, "min_processes": 1, "max_processes": min(max(10, len(queues) + 5), MAX_PROCESSES)}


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
            tables.append("# The Redis that holds fleet-wide state.\n" + _table("store", {"url": self.store_url}))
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

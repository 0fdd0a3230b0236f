"""What was found in a project, and the config that says so."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from watchbill.core.endpoint import Endpoint

_COMMENTS = {
    "app": "the broker and its settings are read from it",
    "preload": "imported once, before workers are forked",
    "min_processes": "for each queue",
    "max_processes": "in all; they move to where jobs wait",
}
_ALERTS = """[waits]  # alert when a queue's oldest job has waited this many seconds; 0 mutes
"*" = 60

[alerts.slack]
webhook_url = "${SLACK_WEBHOOK_URL:-}"  # while this is empty, nothing is sent
"""


@dataclass
class Found:
    """One connection."""

    table: dict[str, Any]
    queues: list[str]
    endpoint: Endpoint | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class Draft:
    connections: dict[str, Found]
    store_url: str | None = None

    def move(self, project: Path, folder: Path) -> None:
        """Make the paths right for a config that is kept in `folder`."""
        if folder != project:
            for found in self.connections.values():
                roots = found.table["pythonpath"] or ["."]
                found.table["pythonpath"] = [os.path.relpath(project / root, folder) for root in roots]

    def text(self) -> str:
        tables = ["# Start it with `watchbill run`, and check it with `watchbill doctor`.\n"]
        for name, found in self.connections.items():
            tables.append(_table(f"connections.{name}", found.table))
            pool = {"queues": found.queues, "min_processes": 1, "max_processes": max(10, len(found.queues) + 5)}
            if len(self.connections) > 1:
                tables.append(_table(f"supervisors.{name}", {"connection": name, **pool}))
            else:
                tables.append(_table("supervisors.default", pool))
        if self.store_url:
            tables.append("# The Redis that holds fleet-wide state.\n" + _table("store", {"url": self.store_url}))
        return "\n".join([*tables, _ALERTS])

    def needed_variables(self) -> list[str]:
        return sorted(set(re.findall(r"(?<!\$)\$\{(\w+)\}", self.text())))


def _table(name: str, values: dict[str, Any]) -> str:
    lines = [f"[{name}]"]
    for key, value in values.items():
        if value:
            written = json.dumps(value, ensure_ascii=False)
            # Only a URL is meant to hold variables; any other ${ is the project's own text.
            written = written if key == "url" else written.replace("${", "$${")
            lines.append(f"{key} = {written}" + (f"  # {_COMMENTS[key]}" if key in _COMMENTS else ""))
    return "\n".join([*lines, ""])

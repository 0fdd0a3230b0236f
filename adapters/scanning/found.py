"""A connection that was found in a project, with its supervisors."""

from dataclasses import dataclass, field
from typing import Any

from watchbill.adapters.scanning.options import Options
from watchbill.adapters.scanning.shell import Command
from watchbill.core.config.supervisors import MAX_PROCESSES
from watchbill.core.redis.endpoint import Endpoint

# With no default: a guess would watch another server, and find it healthy.
UNTRACED = "${REDIS_URL}"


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
    broker: str | None = None  # if that is not Redis; `endpoint` is then the Redis that could be its store, if any

    @property
    def place(self) -> str | None:
        return self.broker or (str(self.endpoint) if self.endpoint else None)

    @property
    def needs_store(self) -> bool:
        return bool(self.broker and not self.endpoint)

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
        for other in self.supervisors:
            alike = {**other.table, **dict.fromkeys(counts)} == {**table, **dict.fromkeys(counts)}
            if alike and all(type(each.get(key)) is int for each in (other.table, table) for key in counts):
                other.table |= {key: options.capped(other.table[key] + table[key]) for key in counts}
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

"""What is no incident, and still means that the queues cannot be called healthy."""

from collections.abc import Iterator
from typing import NamedTuple

from watchbill.alerts.detect.findings import Findings
from watchbill.core.figures import count, some
from watchbill.core.operations.pausing import Disobeyed


class Concern(NamedTuple):
    headline: str
    detail: str


def unchecked(findings: Findings) -> list[str]:
    queues = (row for row in findings.queues() if row.wait_s is None and row.threshold_s)
    return [*(f"{row.connection}/{row.queue}" for row in queues), *sorted(findings.blind_kinds)]


def concerns(findings: Findings, *, can_run: bool = True) -> Iterator[Concern]:
    """The gravest first. With no store the supervisors cannot run, and so are not missed."""
    if names := unchecked(findings):
        yield Concern(f"{count(len(names), 'check')} could not be made", f"Could not check {some(names)}.")
    running = [state for state in findings.status.supervisors if not state.silent and state.state != "draining"]
    if can_run and (missing := sorted({*findings.config.supervisors} - {state.name for state in running})):
        headline = f"Supervisor {some(missing)} is not running" if running else "No supervisor is running"
        yield Concern(headline, f"No host runs supervisor {some(missing)}. `watchbill run` starts it.")
    for state in running:
        if state.allowed == 0:
            undo = f"`watchbill scale {state.name} auto` undoes that."
            detail = f"Supervisor {state.name} on {state.host} is scaled to 0, so it starts no job. {undo}"
            yield Concern(f"Supervisor {state.name} is scaled to 0", detail)
    if (ignored := Disobeyed.among(row for row in findings.queues() if row.paused)).queues:
        yield Concern(f"A pause {ignored.verdict}", ignored.words)

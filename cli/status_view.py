"""The status as text for a terminal of 80 columns or more."""

import time
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from watchbill.alerts.alert import Alert
from watchbill.alerts.detect.waits import breached
from watchbill.alerts.overview import Overview, overview
from watchbill.cli.output import console, printable
from watchbill.core.figures import count, seconds
from watchbill.core.fleet.roster import SupervisorState
from watchbill.core.operations.ordering import Scaled
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus
from watchbill.core.waits import Sampler

UNKNOWN = "-"
_REFRESH = 1.0
_PAUSED = {False: " (paused)", True: " (pause not obeyed)", None: " (pause may not be obeyed)"}
_LOWER_BOUND = {  # by whether the queues are all in Redis
    True: (
        "≥ at least: these jobs carry no time that can be trusted.",
        "  With Celery, watchbill.install(app) in the producer adds one.",
    ),
    False: (
        "≥ at least: this is a lower bound, from counts. For a job's own time, call",
        "  watchbill.install(app) in the producer, and use `run` or management_url.",
    ),
}
_COLUMNS = ("Wait", "Depth", "Held", "Busy", "In/min", "Out/min", "Runtime")


def render(found: Overview, alert_lines: int | None = None) -> RenderableType:
    """Trouble first, so that a live view which is cut at the screen's foot still shows it."""
    parts: list[RenderableType] = [_headline(found)]
    notices = [*found.unreachable.values(), *found.warnings]
    notices += [
        f"{count(late.waiting, 'message')} not sent to {late.destination}: {late.error}" for late in found.undelivered
    ]
    parts += [_line(notice, "yellow") for notice in notices]
    if alert_lines is None:
        for alert in found.alerts:
            parts += ["", *_alert(alert, found.at)]
    else:
        parts += [_brief(alert) for alert in found.alerts[:alert_lines]]
    parts += ["", _queues(found.queues) if found.queues else "No queues found yet."]
    if any(not row.wait_exact for row in found.queues):
        parts += [_line(line, "dim") for line in _LOWER_BOUND[all(row.consumers is None for row in found.queues)]]
    for state in found.supervisors:
        parts += ["", *_supervisor(state, found.at)]
    return Group(*parts)


def fitted(found: Overview, screen: Console) -> RenderableType:
    """For a live view, which cannot be scrolled: alerts get a line each if they would push the queues off it."""
    whole = render(found)
    return whole if len(screen.render_lines(whole)) <= screen.height else render(found, screen.height // 3)


def _overviews(project: Project) -> Iterator[Overview]:
    sampler = Sampler(project)
    while True:
        yield overview(project, sampler.sample())
        time.sleep(_REFRESH)


def keep_showing(project: Project, as_json: bool) -> None:
    if as_json:
        for found in _overviews(project):
            print(found.model_dump_json(), flush=True)
    elif console.is_terminal:
        with Live(console=console, auto_refresh=False) as live:
            for found in _overviews(project):
                live.update(fitted(found, console), refresh=True)
    else:
        for found in _overviews(project):
            console.print(render(found), "")


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text).replace("\n", "\\n"), style)


def _indented(text: str) -> Padding:
    return Padding(_line(text), (0, 0, 0, 2), expand=False)


def _headline(found: Overview) -> Text:
    if found.alerts:
        state, style = count(len(found.alerts), "alert"), "bold red"
    elif found.unreachable:
        state, style = f"{'The broker' if found.brokers_down else 'Redis'} cannot be read", "bold red"
    elif found.concern:
        state, style = found.concern, "bold yellow"
    else:
        state, style = "No alerts", "bold green"
    where = f" in {found.environment}" if found.environment else ""
    watched = found.checker or found.unreachable
    note = "" if watched else " No checker is running: start `watchbill run` or `watchbill watch`."
    return _line(f"{state}{where}.", style) + Text(note, "not bold default")


def _alert(alert: Alert, now: float) -> list[RenderableType]:
    muted = ", muted" if alert.muted else ""
    title = f"{alert.severity}: {alert.kind}, {alert.subject} (for {_duration(max(0, now - alert.since))}{muted})"
    lines = [alert.message]
    if alert.diagnosis:
        lines.append(f"Diagnosis: {alert.diagnosis}. {alert.evidence or ''}")
    if alert.fix:
        lines.append(f"Fix: {alert.fix}")
    return [_line(title, _colour(alert)), *map(_indented, lines)]


def _brief(alert: Alert) -> Text:
    level = "muted" if alert.muted else alert.severity
    line = _line(f"{level}: {alert.kind}, {alert.subject}: {alert.diagnosis or alert.message}", _colour(alert))
    line.no_wrap, line.overflow = True, "ellipsis"
    return line


def _colour(alert: Alert) -> str:
    return "red" if alert.severity == "critical" else "yellow"


def _duration(value: float) -> str:
    return seconds(round(value, 1))


def _number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if value < 1e6 else f"{value / 1e6:.1f}M"


def _mark(row: QueueStatus) -> str:
    if row.error:
        return " (cannot be read)"
    if row.paused:
        return _PAUSED[row.other_workers]
    return ""


def _queues(rows: list[QueueStatus]) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 1), header_style="bold")
    table.add_column("Queue", overflow="fold")
    for name in _COLUMNS:
        table.add_column(name, justify="right", no_wrap=True)
    several = len({row.connection for row in rows}) > 1
    for row in sorted(rows, key=lambda row: (not breached(row), not row.depth, row.connection, row.queue)):
        name = f"{row.connection}/{row.queue}" if several else row.queue
        wait = UNKNOWN if row.wait_s is None else ("" if row.wait_exact else "≥ ") + seconds(row.wait_s)
        table.add_row(
            _line(name + _mark(row)),
            Text(wait, "bold red" if breached(row) else ""),
            _number(row.depth),
            _number(row.held),
            UNKNOWN if row.running is None else f"{row.running}/{_number(row.processes)}",
            _number(row.arrivals),
            _number(row.throughput),
            UNKNOWN if row.runtime_ms is None else seconds(row.runtime_ms / 1000),
        )
    return table


def _supervisor(state: SupervisorState, now: float) -> list[RenderableType]:
    title = f"Supervisor {state.name} on {state.host}"
    if state.silent:
        return [_line(f"{title}: silent for {_duration(max(0, now - state.seen_at))}", "red")]
    size = f"{state.running} of {count(state.processes, 'process')} busy, "
    size += f"at most {state.max_processes}" if state.fixed is None else f"scaled to {state.allowed}"
    lines = [state.error] if state.error else []
    if reason := Scaled(state.fixed, state.allowed, state.limit).reason:
        lines.append(f"It was {reason}.")
    for queue, share in state.queues.items():
        reason = "paused" if share.paused else share.reason
        lines.append(f"{queue}: {count(share.processes, 'process')}" + (f"; {reason}" if reason else ""))
    return [_line(f"{title}: {state.state}, {size}", "red" if state.error else "bold"), *map(_indented, lines)]

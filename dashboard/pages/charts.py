"""A queue's history, as the data that static/charts.js draws."""

import math
import zlib
from http import HTTPStatus
from itertools import chain, islice
from typing import Any

from watchbill.alerts.incidents.chart_marks import history
from watchbill.core.fleet.roster import Fleet
from watchbill.core.metrics import Metrics, Point
from watchbill.dashboard.http.messages import Refusal
from watchbill.dashboard.views.page_context import PageContext

SPANS = {"1h": 3600, "6h": 6 * 3600, "1d": 86400, "7d": 7 * 86400}
MAX_CLASSES = 8  # as many as frame.css has colours
LATELY = 300
MAX_MARKS = 100
# A history that has just begun is drawn wide enough to read.
LEAST_SHOWN = 300

Chart = dict[str, Any]


def _chosen_span(context: PageContext) -> int:
    name = context.fields.get("span", "1h")
    if name not in SPANS:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The span must be one of {', '.join(SPANS)}.")
    return SPANS[name]


def worth_drawing(classes: dict[str, Point], lately: dict[str, Point]) -> list[str]:
    """In turn: the class that has slowed most, the slowest, and the busiest. `classes` come busiest first."""

    def worst(job: str) -> float:
        return max(classes[job].runtime_p99_ms or 0, (lately[job].runtime_p99_ms or 0) if job in lately else 0)

    def slowing(job: str) -> float:
        # Against at least 10 ms, below which a ratio is noise.
        return worst(job) / max(classes[job].runtime_p50_ms or 0, 10)

    rankings = (sorted(classes, key=rank, reverse=True) for rank in (slowing, worst))
    return sorted(islice(dict.fromkeys(chain(*zip(*rankings, classes, strict=True))), MAX_CLASSES))


def colours_of(jobs: list[str]) -> dict[str, str]:
    """By name, so that a class keeps its colour whatever its rank. No two share one."""
    taken: dict[int, str] = {}
    for job in sorted(jobs):
        first = zlib.crc32(job.encode())
        taken[next(slot for n in range(MAX_CLASSES) if (slot := (first + n) % MAX_CLASSES) not in taken)] = job
    return {job: f"s{slot + 1}" for slot, job in taken.items()}


class Charts:
    """All on one time axis."""

    def __init__(self, context: PageContext, connection: str, queue: str, job: str | None = None) -> None:
        self._project, self._place, self._span = context.project, (connection, queue), _chosen_span(context)
        self._metrics = Metrics(context.project)
        self._end = context.project.store.now()
        self._whole = self._metrics.series(connection, queue, span=self._span)
        # A history that fits in a shorter span is drawn at that span's finer steps.
        known = self._end - self._whole[0].at if self._whole else math.inf
        if shorter := [span for span in SPANS.values() if known <= span < self._span]:
            self._span = shorter[0]
            self._whole = self._metrics.series(connection, queue, span=self._span)
        self._own = self._series(job) if job else self._whole
        self._job = job
        # A step that has barely begun has wild rates.
        self._times = [point.at for point in self._whole if point.seconds >= self._whole[0].seconds / 2]
        self._start = min(self._times[0], self._end - LEAST_SHOWN) if self._times else self._end - self._span
        self._marks = self._read_marks()
        self._classes: dict[str, tuple[str, list[Point]]] = {}

    @property
    def empty(self) -> bool:
        return not self._times

    @property
    def covered(self) -> int:
        """The span, or as much of it as has a history. Rates over more than that would read too low."""
        return (
            min(self._span, max(60, math.ceil((self._end - self._times[0]) / 60) * 60)) if self._times else self._span
        )

    def choose_classes(self, classes: dict[str, Point]) -> int:
        """Pick which of a queue's classes get lines of their own, and return how many."""
        lately = self._metrics.jobs(*self._place, LATELY) if len(classes) > MAX_CLASSES else {}
        colours = colours_of(worth_drawing(classes, lately))
        self._classes = {job: (colour, self._series(job)) for job, colour in colours.items()}
        return len(self._classes)

    def flow(self, threshold: float, by_class: bool = False) -> Chart:
        if by_class:
            lines = self._class_lines(" out", "throughput")
            lines += self._class_lines(" in", "arrivals", dashed=True)
            lines.sort(key=lambda line: line["job"])
        else:
            lines = [
                self._line("Dispatched", "s1", self._own, "arrivals"),
                self._line("Completed", "s2", self._own, "completed"),
            ]
            # Of the framework's own workers, only how many jobs they took may be known.
            if any(point.throughput and point.completed is None for point in self._own):
                lines.append(self._line("Taken", "s3", self._own, "throughput"))
            if any(point.failures for point in self._own):
                lines.append(self._line("Failed", "bad", self._own, "failures"))
        label = "Oldest age in the queue" if self._job else "Oldest age"
        label += ", at least" if self._project.connections[self._place[0]].broker else ""
        wait = self._line(label, "ink", self._whole, "wait_s")
        lines.append(wait)
        # It also sets the scale, so that a harmless wait looks harmless.
        if threshold:
            level = [threshold] * len(self._times)
            lines.append(wait | {"label": "Threshold", "colour": "soft", "dashed": True, "values": level})
        return self._chart(lines)

    def runtime(self) -> Chart:
        ranks = {"p50": "s1", "p95": "s3", "p99": "s5"}
        return self._chart([self._line(rank, ranks[rank], self._own, f"runtime_{rank}_ms") for rank in ranks])

    def runtime_by_class(self) -> Chart:
        # A rare class has a runtime in few steps, and its dots alone would be lost among the others' lines.
        return self._chart(self._class_lines("", "runtime_p95_ms")) | {"joined": True}

    def processes(self) -> Chart:
        return self._chart(
            [
                self._line("Processes", "s1", self._whole, "processes"),
                self._line("Busy", "s2", self._whole, "running"),
            ]
        )

    def _series(self, job: str) -> list[Point]:
        return self._metrics.series(*self._place, job, span=self._span)

    def _class_lines(self, suffix: str, field: str, dashed: bool = False) -> list[Chart]:
        return [
            {**self._line(job + suffix, colour, points, field), "dashed": dashed, "job": job}
            for job, (colour, points) in self._classes.items()
        ]

    def _line(self, label: str, colour: str, points: list[Point], field: str) -> Chart:
        """Of one of Point's fields, whose name says its unit."""
        known = {point.at: getattr(point, field) for point in points}
        values = [known.get(at) for at in self._times]
        if field.endswith("_ms"):
            values = [None if ms is None else ms / 1000 for ms in values]
        unit = "seconds" if field.endswith(("_s", "_ms")) else "count"
        return {"label": label, "colour": colour, "unit": unit, "dashed": False, "values": values}

    def _chart(self, lines: list[Chart]) -> Chart:
        return {"start": self._start, "end": self._end, "times": self._times, "lines": lines, "marks": self._marks}

    def _read_marks(self) -> list[Chart]:
        store = self._project.store
        marks = [(at, "deploy", "soft") for at, _ in Fleet(store).deploys(self._start)]
        marks += [
            (mark.at, *(("alert", "bad") if mark.event == "firing" else ("resolved", "good")))
            for mark in history(store, self._start)
            if (mark.connection, mark.queue) == self._place
        ]
        return [{"at": at, "label": label, "colour": colour} for at, label, colour in sorted(marks)[-MAX_MARKS:]]

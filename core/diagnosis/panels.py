"""The three series that show what happened to a queue, ready for any plotter."""

from collections.abc import Sequence
from typing import NamedTuple

from watchbill.core.metrics import Point


class Line(NamedTuple):
    label: str
    times: list[float]
    values: list[float]


class Panel(NamedTuple):
    title: str
    lines: list[Line]  # only those with data

    @property
    def top(self) -> float:
        """Where the vertical axis ends."""
        return 1.1 * max((max(line.values) for line in self.lines), default=0) or 1


def panels(points: Sequence[Point], exact: bool = True) -> list[Panel]:
    def lines(**figures: str) -> list[Line]:
        found = []
        for label, name in figures.items():
            known = [point for point in points if getattr(point, name) is not None]
            if known:
                found.append(Line(label, [p.at + p.seconds for p in known], [getattr(p, name) for p in known]))
        return found

    return [
        Panel("Jobs a minute", lines(arrivals="arrivals", completions="throughput")),
        Panel("Runtime, ms", lines(mean="runtime_ms")),
        Panel("Wait, s" if exact else "Wait, s, at least", lines(oldest="wait_s") or lines(p95="wait_p95_s")),
    ]

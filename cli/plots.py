"""A queue's series, drawn in the terminal."""

from collections.abc import Iterator, Sequence

import plotille
from rich.text import Text

from watchbill.core.diagnosis.panels import Panel, panels
from watchbill.core.figures import figure, seconds
from watchbill.core.metrics import Point

COLOURS = ("cyan", "yellow")
ROWS = 4
MARGIN = 12


def plots(points: Sequence[Point], width: int, exact: bool = True) -> Iterator[Text]:
    """The three panels, one above the other, on one axis of time."""
    if not points:
        yield Text("Nothing has been recorded.")
        return
    began, ended = points[0].at, points[-1].at + points[-1].seconds
    width = max(20, min(width, 120) - MARGIN - 2)
    for panel in panels(points, exact):
        inked = zip(panel.lines, COLOURS, strict=False)
        latest = [(f"  {line.label} {figure(line.values[-1])}", colour) for line, colour in inked]
        yield Text.assemble(f"{panel.title}:", *latest, "" if latest else "  not recorded")
        if panel.lines:
            labels = [figure(panel.top), *[""] * (ROWS - 2), "0"]
            for label, row in zip(labels, _draw(panel, began, ended, width).splitlines(), strict=True):
                yield Text(f"{label:>{MARGIN - 1}} │") + Text.from_ansi(row)
    yield Text(" " * (MARGIN + 1) + f"{seconds(ended - began)} ago".ljust(width - 3) + "now")


def _draw(panel: Panel, began: float, ended: float, width: int) -> str:
    span = ended - began
    canvas = plotille.Canvas(width, ROWS, xmin=0, ymin=0, xmax=span * 1.01, ymax=float(panel.top))
    for line, colour in zip(panel.lines, COLOURS, strict=False):
        path = [(at - began, value) for at, value in zip(line.times, line.values, strict=True)]
        for start, end in zip([path[0], *path], path, strict=False):
            canvas.line(*start, *end, color=colour)
    return str(canvas.plot())

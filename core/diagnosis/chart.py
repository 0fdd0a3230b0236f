"""A queue's series as an image, for an alert."""

import io
from collections.abc import Sequence
from datetime import UTC, datetime

from PIL import Image, ImageDraw, ImageFont

from watchbill.core.diagnosis.panels import Panel, panels
from watchbill.core.figures import figure
from watchbill.core.metrics import Point

WIDTH, PANEL_HEIGHT, FOOT = 960, 200, 36
LEFT, RIGHT, HEAD = 90, WIDTH - 24, 50
COLOURS = ("#0072b2", "#d55e00")  # told apart with any colour blindness
INK, GRID = "#333333", "#dddddd"


def png(points: Sequence[Point], exact: bool = True) -> bytes:
    shown = panels(points, exact)
    image = Image.new("RGB", (WIDTH, PANEL_HEIGHT * len(shown) + FOOT), "white")
    pen = ImageDraw.Draw(image)
    pen.font = ImageFont.load_default(18)
    times = (points[0].at, points[-1].at + points[-1].seconds) if points else (0, 1)
    for index, panel in enumerate(shown):
        _draw(pen, panel, index * PANEL_HEIGHT, times)
    if points:
        for at, x, anchor in zip(times, (LEFT, RIGHT), ("lm", "rm"), strict=True):
            pen.text(
                (x, image.height - FOOT / 2), f"{datetime.fromtimestamp(at, UTC):%H:%M:%S} UTC", INK, anchor=anchor
            )
    with io.BytesIO() as file:
        image.save(file, "PNG")
        return file.getvalue()


def _draw(pen: ImageDraw.ImageDraw, panel: Panel, top: int, times: tuple[float, float]) -> None:
    def place(at: float, value: float) -> tuple[float, float]:
        across = (at - times[0]) / (times[1] - times[0])
        return LEFT + across * (RIGHT - LEFT), top + PANEL_HEIGHT - value / panel.top * (PANEL_HEIGHT - HEAD)

    pen.text((LEFT, top + HEAD - 8), panel.title + ("" if panel.lines else ": not recorded"), INK, anchor="ld")
    for value in (0, panel.top / 2, panel.top) if panel.lines else ():
        y = place(times[0], value)[1]
        pen.line([(LEFT, y), (RIGHT, y)], GRID)
        pen.text((LEFT - 8, y), figure(value), INK, anchor="rm")
    for index, (line, colour) in enumerate(zip(panel.lines, COLOURS, strict=False)):
        path = list(map(place, line.times, line.values))
        pen.line(path, colour, width=3, joint="curve")
        x, y = path[-1]
        pen.ellipse((x - 4, y - 4, x + 4, y + 4), colour)
        pen.text((RIGHT - 110 * index, top + HEAD - 8), line.label, colour, anchor="rd")

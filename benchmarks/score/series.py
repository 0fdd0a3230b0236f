"""What the metrics would hold of a simulated queue, in the product's own cells and steps."""

from collections import Counter, defaultdict

from watchbill.core.metrics import cells
from watchbill.core.metrics.buckets import FINE_STEP, Window
from watchbill.core.metrics.point import point
from watchbill.core.waits.rates import RECENT_S, job_cost_ms
from watchbill.core.waits.rows import gauges


class Series:
    def __init__(self):
        self._timelines = defaultdict(lambda: defaultdict(Counter))

    def _add(self, job, now, figures):
        for name in {job, cells.TOTAL}:
            cell = self._timelines[name][int(now // FINE_STEP) * FINE_STEP]
            for key, value in figures.items():
                cell[key] = max(cell.get(key, value), value) if key[0] == "^" else cell[key] + value

    def arrived(self, job, now):
        self._add(job, now, {cells.ARRIVED: 1})

    def ended(self, job, now, runtime, fails, again):
        figures = {cells.ENDED: 1, cells.RETRIED: again, cells.FAILED: fails and not again}
        figures |= {cells.RUNTIME: runtime, cells.RUNTIME_SQUARES: runtime**2, cells.RUNTIME_MAX: runtime}
        figures |= {cells.RUNTIME_MIN_NEGATED: -runtime, cells.bin_of(cells.RUNTIME_BINS, runtime): 1}
        self._add(job, now, figures)

    def sample(self, row, now):
        self._add(cells.TOTAL, now - 0.5, gauges(row, 1) | {cells.COUNTED: 1, cells.RECORDED: 1})

    def add_rates(self, row, now):
        minute = self._last(60, now)
        for name in ("arrivals", "throughput", "failures", "retries", "runtime_ms", "runtime_p99_ms"):
            setattr(row, name, getattr(minute, name))
        row.job_cost_ms = job_cost_ms(self._last(RECENT_S, now), minute)

    def _last(self, span, now):
        window, timeline = Window(FINE_STEP, now - 0.01, span), self._timelines[cells.TOTAL]
        return point(now - span, span, window.total({at: timeline[at] for at in window.starts if at in timeline}))

    def points(self, now):
        """The queue's series, and each class's."""
        total = self._timelines[cells.TOTAL]

        def series(own):
            return [
                point(at, min(FINE_STEP, now - at), total.get(at, {}), None if own is None else own.get(at, {}))
                for at in range(0, int(now), FINE_STEP)
            ]

        return series(None), {job: series(own) for job, own in self._timelines.items() if job != cells.TOTAL}

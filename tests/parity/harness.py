"""Run one application and input on the framework's own worker and on `watchbill run`, and compare what happened.

A test writes `play(side)`, which sets the application up, starts the worker, sends every case and waits for them.
Many cases share the two worker starts because they are one test, whose failure lists every case that differs.
"""

import contextlib
import json
import re
from collections import defaultdict
from typing import Any, NamedTuple

from support.site import Site

from watchbill.core.redis.private_server import RedisServer


class Difference(NamedTuple):
    """A deliberate difference. Its title is that of a row in docs/compatibility.md."""

    title: str
    case: str
    aspect: str
    ours: Any  # what Watchbill gives instead; None if it gives nothing


class Side:
    """One of the two runs, with a Redis and a project folder of its own."""

    def __init__(self, site, stock, rabbit=None):
        self.site, self.stock, self.rabbit, self.worker = site, stock, rabbit, None
        self._seen = defaultdict(dict)

    def start(self, *command):
        """Start `command`, the stock worker's, or else `watchbill run`. Call `site.configure` first."""
        self.worker = self.site.spawn(*command) if self.stock else self.site.start()
        return self.worker

    def stop(self):
        """A warm shutdown, so that the last hooks have fired and the log is whole."""
        self.worker.terminate()
        self.worker.wait(timeout=60)

    def runs(self, case):
        return self.site.tags("run").count(case)

    def see(self, case, **aspects):
        """Record what the test saw from outside, such as a state or a result."""
        self._seen[case].update(aspects)

    def see_log(self, case, pattern):
        """Record what `pattern` finds in the worker's output, as the aspect "log"."""
        self.see(case, log=re.findall(pattern, self.site.log(self.worker)))

    def observations(self):
        """{case: {aspect: value}}, with the aspects "runs" and "hooks" from support/apps/observed.py."""
        found = defaultdict(dict, {case: dict(aspects) for case, aspects in self._seen.items()})
        runs = self.site.events("run")
        # A process ran a job, or is an ancestor of one that did, or is neither.
        kinds = {pid: "parent" for row in runs for pid in row["ancestors"]} | {row["pid"]: "job" for row in runs}
        for row in runs:
            found[row["tag"]].setdefault("runs", []).append(row["value"])
        for row in self.site.events("hook"):
            found[row["tag"]].setdefault("hooks", []).append(f"{row['value']} in {kinds.get(row['pid'], 'other')}")
        for row in self.site.events("saw"):
            found[row["tag"]].setdefault(row["aspect"], []).append(row["value"])
        return json.loads(json.dumps(found, default=repr))


def observe(framework, folder, play, *, stock, node=None):
    """With a RabbitMQ `node`, the broker is a vhost of it."""
    folder = folder / ("stock" if stock else "watchbill")
    vhost = node.vhost() if node else contextlib.nullcontext()
    with vhost as rabbit, RedisServer(folder / "redis") as server, Site(framework, server, folder) as site:
        side = Side(site.run_on(rabbit.url) if rabbit else site, stock, rabbit)
        play(side)
        return side.observations()


def mismatches(stock, ours, differences=()):
    """A line for each undeclared difference, and for each declared one that is not as declared."""
    declared = {(each.case, each.aspect): each for each in differences}
    places = {(case, aspect) for side in (stock, ours) for case, aspects in side.items() for aspect in aspects}
    lines = []
    for case, aspect in sorted(places | set(declared)):
        theirs, mine = (side.get(case, {}).get(aspect) for side in (stock, ours))
        difference, problem = declared.get((case, aspect)), None
        if difference is None:
            problem = "differs" if mine != theirs else None
        elif mine == theirs:
            problem = f'no longer differs: "{difference.title}"'
        elif mine != difference.ours:
            problem = f'"{difference.title}" declares {difference.ours!r}'
        if problem:
            lines.append(f"{case}, {aspect}: {problem}\n      stock: {theirs!r}\n  watchbill: {mine!r}")
    return lines


def compare(framework, folder, play, differences=()):
    """Fail unless the two runs differ only as declared. Returns Watchbill's observations."""
    stock, ours = (observe(framework, folder, play, stock=stock) for stock in (True, False))
    assert any("runs" in aspects for aspects in stock.values()), "no job ran on the stock worker"
    lines = mismatches(stock, ours, differences)
    assert not lines, "\n".join(["Watchbill and the stock worker disagree:", *lines])
    return ours

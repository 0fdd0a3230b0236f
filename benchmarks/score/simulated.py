"""An incident on a pretend clock, with the real balancer, long-wait detection and diagnosis."""

import heapq
import math
from collections import Counter, deque
from itertools import islice

from benchmarks.score import behaviour
from benchmarks.score.course import Course
from benchmarks.score.incidents import SIMULATED, generate, traffic
from benchmarks.score.series import Series
from benchmarks.score.verdicts import Run, Trial
from watchbill.alerts.detect import waits
from watchbill.alerts.detect.findings import Findings
from watchbill.core.config import Config
from watchbill.core.config.supervisors import MAX_PROCESSES, SupervisorSettings
from watchbill.core.diagnosis import Case, diagnose
from watchbill.core.diagnosis.outages import Outage
from watchbill.core.fleet.controls import Pause
from watchbill.core.fleet.roster import QueueShare, SupervisorState
from watchbill.core.scaling.balancer import Host, Memory, Meter, balance
from watchbill.core.status import QueueStatus, Status

_CONFIG = Config(connections={"main": {"adapter": "rq", "url": "redis://unused.invalid"}})


class World:
    def __init__(self, incident, person):
        self.incident, self.course, self.series = incident, Course(incident, self, person), Series()
        self.now, self.trouble = 0.0, self.course.trouble(0)
        self.paused = self.stopped = False
        self.limit, self.size, self.reason = incident.limit, incident.processes, ""
        self.resize(incident.processes)
        self.meter, self.memory, self.taken = Meter(), Memory(), 0
        self.jobs = traffic(incident)
        self.due = [(job.at, number, 1) for number, job in enumerate(self.jobs)]  # when, which job, which attempt
        self.waiting, self.held, self.running, self.starts = deque(), deque(), [], {}
        freeze = incident.fault("freeze")
        self.outage = freeze and Outage(freeze.at, freeze.at + freeze.size * incident.threshold_s)

    def pause(self, paused):
        self.paused = paused

    def stop(self):
        self.stopped = True

    def start(self):
        self.stopped = False

    def set_limit(self, limit):
        self.limit = limit

    def resize(self, processes):
        most = min(processes, MAX_PROCESSES)
        least = 1 if self.incident.pool == "elastic" else min(most, self.incident.processes)
        self.settings = SupervisorSettings(queues=("q",), min_processes=least, max_processes=most)

    def restart_hung(self):
        """Every running job starts over, the healthy ones too."""
        self.waiting.extendleft((self.now, number, attempt) for *_, number, attempt in self.running)
        self.running = []

    def play(self):
        length = self.incident.scale.length_s
        for second in range(1, length + 1):
            if self.outage and self.outage.began < second <= self.outage.ended:
                self.now = second
                continue
            self._work_until(second)
            self._balance()
            row = self._row()
            self.series.sample(row, self.now)
            self.course.step(self.now, self._alerts(row), lambda row=row: self._diagnose(row))
            self.trouble = self.course.trouble(self.now)
        return Run.of(self.course, [(job.at, self.starts.get(n, length)) for n, job in enumerate(self.jobs)])

    def _work_until(self, until):
        while True:
            self._start_jobs()
            arrives, ends = (events[0][0] if events else math.inf for events in (self.due, self.running))
            self.now = max(self.now, min(arrives, ends, until))
            if min(arrives, ends) > until:
                return
            if arrives <= ends:
                self.waiting.append(entry := heapq.heappop(self.due))
                self.series.arrived(self.jobs[entry[1]].name, self.now)
            else:
                self._end_job(*heapq.heappop(self.running))

    def _end_job(self, end, began, fails, number, attempt):
        again = fails and attempt < behaviour.TRIES
        self.meter.finished(self.now, end - began)
        self.series.ended(self.jobs[number].name, self.now, end - began, fails, again)
        if again:
            heapq.heappush(self.due, (self.now + behaviour.RETRY_S, number, attempt + 1))

    def _start_jobs(self):
        while len(self.running) < self.size and not self.stopped and not self._obeys_pause():
            free = len(self.running) < (self.limit or math.inf)
            if free and self.held:
                _, number, attempt = self.held.popleft()
            elif self.waiting:
                self.taken += 1
                if not free:
                    self.held.append(self.waiting.popleft())
                    continue
                _, number, attempt = self.waiting.popleft()
            else:
                return
            _, name, runtime, luck = self.jobs[number]
            at_once = 1 + (sum(entry[0] < math.inf for entry in self.running) if self.trouble["shared"] else 0)
            hangs, fails = behaviour.hangs(self.trouble, name, luck), behaviour.fails(self.trouble, name, luck)
            end = math.inf if hangs else self.now + behaviour.duration(self.trouble, name, runtime, at_once)
            heapq.heappush(self.running, (end, self.now, fails, number, attempt))
            self.starts.setdefault(number, self.now)

    def _obeys_pause(self):
        return self.paused and self.incident.pool != "own"

    def _longest_s(self):
        return self.now - min((entry[1] for entry in self.running), default=self.now)

    def _balance(self):
        if self.incident.pool == "own":
            self.size = self.settings.max_processes
            return
        self.meter.observe(self.now, len(self.waiting), self.taken)
        present = {"running": len(self.running), "processes": self.size, "longest_running_s": self._longest_s()}
        reading = self.meter.reading(self.now, paused=self.paused or self.stopped, **present)
        plan = balance(self.settings, {"q": reading}, self.memory, self.now, Host())
        self.memory, self.size, self.reason = plan.memory, plan.shares["q"], plan.limits["q"]

    def _row(self):
        oldest = min((line[0][0] for line in (self.waiting, self.held) if line), default=self.now)
        # As in the ledger, held jobs for which the limit has room wait for a process.
        let_through = min(len(self.held), max(0, (self.limit or 0) - len(self.running)))
        return QueueStatus(
            connection="main",
            queue="q",
            depth=len(self.waiting) + let_through,
            wait_s=self.now - oldest,
            threshold_s=self.incident.threshold_s,
            running=len(self.running),
            longest_running_s=self._longest_s() if self.running else None,
            held=len(self.held) - let_through,
            held_by={"downstream": len(self.held)} if self.held else {},
            processes=max(0 if self.stopped else self.size, len(self.running)),
            paused=self._obeys_pause(),
        )

    def _alerts(self, row):
        findings = Findings(_CONFIG, Status(at=self.now, queues=[row]))
        waits.long(None, findings)
        return bool(findings.alerts)

    def _diagnose(self, row):
        self.series.add_rates(row, self.now)
        supervised = self.incident.pool != "own"
        ends = [*islice(self.waiting, 25), *islice(reversed(self.waiting), 25)]
        case = Case(
            row,
            *self.series.points(self.now),
            waiting=Counter(self.jobs[number].name for _, number, _ in ends),
            supervisors=[self._state(row)] if supervised and not self.stopped else [],
            configured=["pool"] if supervised else [],
            pauses=[Pause(queue="q")] if row.paused else [],
            outage=self.outage if self.outage and self.outage.ended <= self.now else None,
            at=self.now,
        )
        return diagnose(case), len(self.running)

    def _state(self, row):
        size = {"processes": row.processes, "running": row.running}
        return SupervisorState(
            **dict.fromkeys(("id", "name", "host", "master"), "pool"),
            **dict.fromkeys(("pid", "lease", "started_at"), 1),
            **size,
            connection="main",
            state="running",
            min_processes=self.settings.min_processes,
            max_processes=self.settings.max_processes,
            queues={"q": QueueShare(**size, target=self.size, reason=self.reason)},
        )


def trial(seed, people=("follows", "waits", "doubles")):
    return Trial(*(World(generate(seed, SIMULATED), person).play() for person in people))


def spell(seed):
    return World(generate(seed, SIMULATED, healthy=True), "waits").play()

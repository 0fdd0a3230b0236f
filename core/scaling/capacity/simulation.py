"""One pool on a pretend clock: jobs arrive, start and end, and a rule decides how many processes there are."""

import heapq
import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.scaling.balancer import Host, Memory, Meter, Plan, Reading, balance
from watchbill.core.scaling.capacity.traffic import OUTAGE_RETRIES, OUTAGE_RETRY_S, Arrival

TICK_S, URGENT_TICK_S = 0.5, 0.1  # as in the live pool


class Rule(Protocol):
    lends: bool  # whether an idle process takes any queue's job

    def decide(self, readings: Mapping[str, Reading], now: float) -> Plan: ...


class Balancer:
    """The live balancer, on one host."""

    def __init__(self, settings: SupervisorSettings) -> None:
        self.lends = settings.balance == "auto"
        self._settings = settings
        self._host = Host(fixed=None if settings.pool == "prefork" else settings.max_processes)
        self._memory = Memory()

    def decide(self, readings: Mapping[str, Reading], now: float) -> Plan:
        plan = balance(self._settings, readings, self._memory, now, self._host)
        self._memory = plan.memory
        return plan


@dataclass
class Line:
    """One queue."""

    waiting: deque[tuple[float, int, Arrival]] = field(default_factory=deque)  # since when, after how many attempts
    started: dict[int, float] = field(default_factory=dict)  # when each running job did, oldest first
    waits: list[float] = field(default_factory=list)
    meter: Meter = field(default_factory=Meter)


class Simulation:
    def __init__(self, settings: SupervisorSettings, rule: Rule, jobs: Sequence[Arrival], overhead_s: float = 0):
        self.lines = {queue: Line() for queue in settings.queues}
        self.now = 0.0
        self.process_seconds = 0.0
        self.peak_processes = 0
        self._settings, self._rule, self._overhead_s = settings, rule, overhead_s
        self.plan = Plan(dict.fromkeys(settings.queues, 0), 0, {}, Memory())
        self._decided_at = -math.inf
        self._due = [(job.at, number, 0, job) for number, job in enumerate(jobs)]
        heapq.heapify(self._due)
        self._ends: list[tuple[float, int, int, Arrival]] = []
        self._serial = len(jobs)

    @property
    def drained(self) -> bool:
        return not (self._due or self._ends or any(line.waiting for line in self.lines.values()))

    def run(self, until: float, *, stop_when_drained: bool = False) -> None:
        while self.now < until and not (stop_when_drained and self.drained):
            self._end_jobs()
            while self._due and self._due[0][0] <= self.now:
                at, _, attempts, job = heapq.heappop(self._due)
                self.lines[job.queue].waiting.append((at, attempts, job))
            self._start_jobs()
            if self.now >= self._next_decision():
                self._decide()
                self._start_jobs()
            later = min(until, self._next_decision(), *(events[0][0] for events in (self._due, self._ends) if events))
            processes = max(self.plan.processes, len(self._ends))  # a busy process is never stopped
            self.peak_processes = max(self.peak_processes, processes)
            self.process_seconds += processes * max(0, later - self.now)
            self.now = max(self.now, later)

    def runtime(self, job: Arrival) -> float:
        """How long a job that starts now keeps its process."""
        return min(job.runtime_s, self._settings.timeout or math.inf) + self._overhead_s

    def _next_decision(self) -> float:
        urgent = any(line.waiting for line in self.lines.values())
        return self._decided_at + (URGENT_TICK_S if urgent else TICK_S)

    def _decide(self) -> None:
        readings = {}
        for queue, line in self.lines.items():
            line.meter.observe(self.now, len(line.waiting), len(line.waits))
            readings[queue] = line.meter.reading(
                self.now,
                running=len(line.started),
                processes=self.plan.shares[queue],
                longest_running_s=self.now - next(iter(line.started.values()), self.now),
            )
        self.plan, self._decided_at = self._rule.decide(readings, self.now), self.now

    def _end_jobs(self) -> None:
        while self._ends and self._ends[0][0] <= self.now:
            _, number, attempts, job = heapq.heappop(self._ends)
            line = self.lines[job.queue]
            line.meter.finished(self.now, self.now - line.started.pop(number))
            if job.down_until is not None and self.now < job.down_until and attempts < OUTAGE_RETRIES:
                heapq.heappush(self._due, (self.now + OUTAGE_RETRY_S, number, attempts + 1, job))

    def _start_jobs(self) -> None:
        for lending in (False, True) if self._rule.lends else (False,):
            for queue, line in self.lines.items():
                while line.waiting and len(self._ends) < self.plan.processes and self._may_start(queue, lending):
                    since, attempts, job = line.waiting.popleft()
                    self._serial += 1
                    heapq.heappush(self._ends, (self.now + self.runtime(job), self._serial, attempts, job))
                    line.waits.append(self.now - since)
                    line.started[self._serial] = self.now

    def _may_start(self, queue: str, lending: bool) -> bool:
        if not lending:
            return len(self.lines[queue].started) < self.plan.shares[queue]
        floor = self._settings.min_processes
        kept = sum(max(0, floor - len(line.started)) for other, line in self.lines.items() if other != queue)
        return queue not in self.plan.capped and self.plan.processes - len(self._ends) > kept

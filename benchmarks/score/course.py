"""The course of one incident: its faults as they strike, and a person who does what the advice says and no more."""

import math
import random
from typing import NamedTuple

from benchmarks.score.incidents import strength
from watchbill.core.diagnosis.actions import Do

READINGS = 4  # the alert, and then `explain` while jobs are still late
RELIEF = 4  # times the capacity, each time that a service is enlarged or a limit raised
_ADDING = (Do.RAISE_MAX_PROCESSES, Do.SCALE, Do.ADD_WORKERS)
_STARTING = (Do.START_RUN, Do.START_RUN_ON_HOST, Do.START_WORKER, Do.START_DEAD_WORKERS)


class Advice(NamedTuple):
    at: float
    diagnosis: object
    bottleneck_full: bool  # the truth at that moment: more processes could not have helped


class Course:
    """`world` has pause(bool), resize(processes), stop(), start(), restart_hung() and set_limit(concurrency).

    `person` is "follows", "waits", or "doubles": one who doubles the workers whatever the advice says.
    """

    def __init__(self, incident, world, person):
        self.incident, self.world, self.person = incident, world, person
        self.advice, self.alerted_at = [], None
        self.processes, self.limit = incident.processes, incident.limit
        self._mended, self._relief, self._read_at = set(), 1, 0
        self._agenda = [(fault.at, lambda fault=fault: self._strike(fault)) for fault in incident.faults]

    def trouble(self, now):
        """How the jobs behave now, for behaviour.py."""
        incident = self.incident

        def by_class(kind, value):
            fault = incident.fault(kind)
            if kind in self._mended or not strength(fault, now):
                return {}
            return dict.fromkeys([fault.job] if fault.job else ["a", "b", "c", "bulk"], value(fault))

        shared, choke = incident.shared, incident.fault("choke")
        if choke:
            shared += strength(choke, now) * (incident.load * incident.processes / choke.size - shared)
        return {
            "slow": by_class("slowdown", lambda fault: 1 + strength(fault, now) * (fault.size / incident.load - 1)),
            "hang": by_class("hang", lambda fault: fault.share),
            "failing": by_class("failing", lambda fault: 0.5 + fault.share / 2),
            "shared": shared and shared * self._relief,
            "contention": incident.contention,
        }

    def step(self, now, late, diagnose):
        """Call each second. `late` is whether a long-wait alert fires; `diagnose` also gives the jobs running."""
        due = [task for at, task in self._agenda if at <= now]
        self._agenda = [(at, task) for at, task in self._agenda if at > now]
        for task in due:
            task()
        if late and self.alerted_at is None:
            self.alerted_at = now
        if not late or self.person == "waits" or now < self._read_at or len(self.advice) == READINGS:
            return
        scale, (diagnosis, running) = self.incident.scale, diagnose()
        narrowest = min(self.trouble(now)["shared"] or math.inf, self.limit or math.inf)
        self.advice.append(Advice(now, diagnosis, narrowest <= 1.25 * running + 1e-9))
        acts_at = now + (0 if self.advice[1:] else random.Random(self.incident.seed).uniform(0, scale.react_s))
        self._read_at = acts_at + scale.reread_s
        if self.person == "doubles":
            self._agenda.append((acts_at, lambda: self._resize(2 * self.processes)))
        for action in diagnosis.actions if self.person == "follows" else ():
            self._follow(action, acts_at)

    def _strike(self, fault):
        incident = self.incident
        if fault.kind == "pause":
            self.world.pause(True)
        elif fault.kind == "stop":
            self.world.stop()
        elif fault.kind == "shrink":
            self._resize(max(1, int(incident.processes * incident.load / fault.size)))

    def _resize(self, processes):
        self.processes = processes
        self.world.resize(processes)

    def _follow(self, action, at):
        """Advice that names the wrong thing mends nothing. Moving a class takes a deploy, and earns no credit."""
        world, mend_at = self.world, at + self.incident.scale.mend_s
        if action.do in _ADDING and (action.value or action.processes):
            self._agenda.append((at, lambda: self._resize(action.value or action.processes)))
        elif action.do is Do.MULTIPLY_WORKERS:
            self._agenda.append((at, lambda: self._resize(math.ceil(self.processes * action.value))))
        elif action.do in _STARTING:
            self._agenda.append((at, world.start))
        elif action.do is Do.CONTINUE:
            self._agenda.append((at, lambda: world.pause(False)))
        elif action.do is Do.RESTART_HUNG:
            self._agenda += [(mend_at, lambda: self._mend("hang", None, mend_at)), (mend_at, world.restart_hung)]
        elif action.do is Do.MEND_FAILURES:
            self._agenda.append((mend_at, lambda: self._mend("failing", action.name, mend_at)))
        elif action.do in (Do.FIND_SLOWDOWN, Do.CHECK_HOST):
            self._agenda.append((mend_at, lambda: self._mend("slowdown", action.name, mend_at)))
        elif action.do in (Do.RELIEVE_BOTTLENECK, Do.SUSPECT_BOTTLENECK):
            self._agenda.append((mend_at, self._relieve))
        elif action.do is Do.RAISE_LIMIT and self.limit:
            self._agenda.append((at, self._raise_limit))

    def _mend(self, kind, job, now):
        fault = self.incident.fault(kind)
        if not strength(fault, now) or (kind == "slowdown" and not fault.mendable):
            return
        if job is None or fault.job in (None, job.rpartition(".")[2].partition("_")[0]):
            self._mended.add(kind)

    def _relieve(self):
        self._relief *= RELIEF

    def _raise_limit(self):
        self.limit *= RELIEF
        self.world.set_limit(self.limit)

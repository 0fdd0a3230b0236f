"""Seeded queues and what goes wrong with them. Nothing here knows how Watchbill judges a queue."""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

FAULTS = ("surge", "batch", "bulk", "slowdown", "hang", "failing", "pause", "stop", "shrink", "choke", "freeze")


class Scale(NamedTuple):
    """The sizes and times of one way to run incidents."""

    most_processes: int
    most_rate: float  # healthy jobs a second
    thresholds: tuple
    longest: float  # mean runtime, as a share of the threshold
    calm_s: float  # before the first fault
    length_s: float
    steady_s: float  # at the end, in which no job may be late
    react_s: float  # the longest from an alert to acting on it
    mend_s: float  # to mend code or a service
    reread_s: float  # from acting to asking again
    pools: tuple
    faults: tuple


SIMULATED = Scale(50, 8, (10, 20, 30, 60), 1 / 6, 120, 780, 60, 30, 30, 60, ("elastic", "fixed", "own"), FAULTS)
# Incidents share a Redis here, so it cannot be frozen for one of them.
REAL = Scale(6, 1.3, (8,), 1 / 4, 25, 195, 15, 5, 5, 28, ("elastic", "fixed"), FAULTS[:-1])


class JobClass(NamedTuple):
    name: str
    share: float
    runtime_s: float
    cv2: float


class Fault(NamedTuple):
    kind: str
    at: float
    size: float  # how many times the pool's capacity it asks for
    ramp_s: float
    job: str | None  # None strikes every class
    share: float  # of the jobs that hang or fail
    mendable: bool  # of a slowdown: heavier data cannot be mended, and a bad deploy can


class Job(NamedTuple):
    at: float
    name: str
    runtime_s: float
    luck: float


@dataclass(frozen=True)
class Incident:
    seed: int
    scale: Scale
    pool: str
    processes: int
    threshold_s: float
    load: float  # the share of the pool that healthy traffic keeps busy
    runtime_s: float
    classes: tuple
    shape: str
    shared: int | None  # jobs that an undeclared service takes at full speed
    contention: float  # 1 if its throughput stays level past that; more if it falls
    limit: int | None  # a declared concurrency
    faults: tuple  # none in a healthy spell

    @property
    def rate(self):
        return self.load * self.processes / self.runtime_s

    def fault(self, kind):
        return next((fault for fault in self.faults if fault.kind == kind), None)

    def __str__(self):
        faults = " and ".join(fault.kind for fault in self.faults) or "healthy"
        behind = f", shared {self.shared}" * bool(self.shared) + f", limit {self.limit}" * bool(self.limit)
        return f"seed {self.seed}: {faults}; {self.processes} {self.pool}, {self.runtime_s:.2g} s jobs{behind}"


def _log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def generate(seed, scale, healthy=False):
    rng = random.Random(f"{seed} {scale.most_processes}")
    processes = round(_log_uniform(rng, 0.6, scale.most_processes + 0.49))
    load = rng.uniform(0.3, 0.6)
    shortest = load * processes / scale.most_rate
    threshold = rng.choice([t for t in scale.thresholds if t * scale.longest >= shortest] or scale.thresholds[-1:])
    runtime = _log_uniform(rng, shortest, max(shortest, threshold * scale.longest * min(1, processes / 3)))
    mix = [(rng.uniform(1, 5), _log_uniform(rng, 1, 6)) for _ in range(rng.randint(1, 3))]
    jobs, work = sum(count for count, _ in mix), sum(count * length for count, length in mix)
    classes = tuple(
        JobClass(name, count / jobs, runtime * length * jobs / work, rng.choice([0, 0.1, 0.5, 1]))
        for name, (count, length) in zip("abc", mix, strict=False)
    )
    kinds = [] if healthy else rng.sample(scale.faults, rng.choice([1, 1, 2]))
    faults = tuple(
        Fault(
            kind,
            at=scale.calm_s * (1 + order * rng.random()),
            size=rng.uniform(1.4, 2.6),
            ramp_s=rng.choice([0, 0, scale.calm_s * rng.random()]),
            job=rng.choice([None, max(classes, key=lambda each: each.share * each.runtime_s).name]),
            share=rng.choice([1, rng.uniform(0.3, 1)]),
            mendable=rng.random() < 0.5,
        )
        for order, kind in enumerate(kinds)
    )
    behind = "shared" if "choke" in kinds else rng.choice([None, None, None, "shared", "limit"])
    room = math.ceil(processes * rng.uniform(0.8, 1.5))
    return Incident(
        seed=seed,
        scale=scale,
        pool=rng.choice(scale.pools),
        processes=processes,
        threshold_s=threshold,
        load=load,
        runtime_s=runtime,
        classes=classes,
        shape=rng.choice(["random", "even", "clumps", "waves"]),
        shared=room if behind == "shared" else None,
        contention=rng.choice([1, 1, 1.2]),
        limit=room if behind == "limit" else None,
        faults=faults,
    )


def strength(fault, now):
    """From 0 before a fault to 1 once it is at its worst."""
    return 0 if fault is None or now < fault.at else min(1, (now - fault.at + 1) / (fault.ramp_s + 1))


def traffic(incident):
    """Every job that is sent, in order. It is the same whatever is done about the incident."""
    rng, scale = random.Random(f"{incident.seed} traffic"), incident.scale
    surge, batch, bulk = map(incident.fault, ("surge", "batch", "bulk"))

    def job(at, times=1):
        [chosen] = rng.choices(incident.classes, [each.share for each in incident.classes])
        spread = min(4, rng.gammavariate(1 / chosen.cv2, chosen.cv2)) if chosen.cv2 else 1
        return Job(at, chosen.name, chosen.runtime_s * spread * times, rng.random())

    jobs, at = [], 0
    clump = max(2, incident.processes // 2) if incident.shape == "clumps" else 1
    while at < scale.length_s:
        jobs += [job(at) for _ in range(clump)]
        rate = incident.rate * (1 + strength(surge, at) * (surge.size / incident.load - 1) if surge else 1)
        rate *= 1 + 0.3 * math.sin(at * 10 / scale.calm_s) * (incident.shape == "waves")
        at += clump / rate * (rng.uniform(0.8, 1.2) if incident.shape in ("even", "clumps") else rng.expovariate(1))
    # These two come at once, and hold work for between a tenth of the run and all of it.
    if batch:
        heavier = rng.choice([1, rng.uniform(2, 5)])
        work = incident.processes * scale.length_s * _log_uniform(rng, 0.1, 1)
        jobs += [job(batch.at, heavier) for _ in range(math.ceil(work / incident.runtime_s / heavier))]
    if bulk:
        each = min(incident.runtime_s * rng.uniform(6, 20), scale.reread_s / 2)
        work = incident.processes * scale.length_s * _log_uniform(rng, 0.1, 1)
        jobs += [Job(bulk.at, "bulk", each * rng.uniform(0.7, 1.3), rng.random()) for _ in range(int(work / each))]
    return sorted(jobs, key=lambda job: job.at)

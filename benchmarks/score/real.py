"""Incidents on `watchbill run`, many at once: each has a queue and a supervisor, and a twin that nobody attends to.

The jobs sleep. Pools are resized with `scale`, since a reload would disturb the other incidents.
"""

import json
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from rq import Retry
from support.site import Site, kill_family
from support.waiting import until

from benchmarks.score import behaviour
from benchmarks.score.course import Course
from benchmarks.score.incidents import REAL, generate, traffic
from benchmarks.score.verdicts import Run, Trial
from watchbill.alerts.detect import waits
from watchbill.alerts.detect.findings import Findings
from watchbill.core.diagnosis import diagnose_queue
from watchbill.core.fleet.controls import Controls, Order, Pause
from watchbill.core.operations import ordering
from watchbill.core.redis.private_server import RedisServer
from watchbill.core.waits import Sampler

AT_ONCE = 7  # incidents on each framework; more overload two cores
SPELLS = 2  # healthy ones beside them
MOST_PROCESSES = 40  # that the person gives one queue, whatever the advice asks


class World:
    def __init__(self, site, incident, person):
        self.site, self.incident, self.queue = site, incident, f"{person}{incident.seed}"
        self.course, self.limit = Course(incident, self, person), incident.limit
        self.unsent, self.sent, self.written = deque(traffic(incident)), [], None
        self.running = deque(maxlen=3)  # the last samples: one can fall between a job's end and the next one's start
        self.names = {job.name: f"{job.name}_{self.queue}" for job in self.unsent}
        # Raising a limit takes a reload, so such an incident has a `watchbill run` to itself.
        self.alone = bool(incident.limit) and person == "follows"
        self.folder = site.folder / self.queue
        (self.folder / "using").mkdir(parents=True)
        (self.folder / "starts").touch()
        self.write_trouble(0)

    def config(self):
        incident, queue = self.incident, self.queue
        floor = 1 if incident.pool == "elastic" else incident.processes
        text = f'[supervisors.{queue}]\nqueues = ["{queue}"]\nshutdown_grace = 600\n'
        text += f"min_processes = {floor}\nmax_processes = {incident.processes}\n"
        if self.site.framework == "rq":
            text += "reuse_processes = true\n"  # a fork for each job of so many pools would fill two cores
        if self.limit:
            text += f'[downstreams.{queue}]\nconcurrency = {self.limit}\n[jobs."*_{queue}"]\nuses = ["{queue}"]\n'
        return text

    def write_trouble(self, now):
        if (text := json.dumps(self.course.trouble(now))) != self.written:
            (self.folder / "next").write_text(text)
            (self.folder / "next").replace(self.folder / "trouble")
            self.written = text

    def _order(self, **order):
        project = self.site.opened
        Controls(project.store).send(set(ordering.masters(project, True, self.queue)), Order(**order))

    def pause(self, paused):
        controls = Controls(self.site.opened.store)
        (controls.pause if paused else controls.resume)(Pause(queue=self.queue))

    def resize(self, processes):
        self._order(action="scale", supervisor=self.queue, processes=min(processes, MOST_PROCESSES))

    def stop(self):
        self.resize(0)

    def start(self):
        """Nothing: the supervisor runs, so advice to start it is wrong."""

    def restart_hung(self):
        """Nothing more: the hung jobs go on once their fault is mended."""

    def set_limit(self, limit):
        self.limit = limit
        self.site.write_config()
        self._order(action="reload")

    def result(self, began):
        starts = {}
        for line in (self.folder / "starts").read_text().splitlines():
            number, at = line.split()
            starts.setdefault(int(number), float(at) - began)
        ends = (min(starts.get(number, REAL.length_s), REAL.length_s) for number in range(len(self.sent)))
        return Run.of(self.course, list(zip((at - began for at in self.sent), ends, strict=True)))


class Fleet(Site):
    def play(self, cast):
        self.worlds = [World(self, *each) for each in cast]
        self._write_application()
        self.write_config()
        self.opened = self.project()
        together = [world for world in self.worlds if not world.alone]
        for group in [together, *([world] for world in self.worlds if world.alone)]:
            self.spawn("watchbill", "run", *(f"--supervisor={world.queue}" for world in group))
        until(lambda: all("Watchbill is running" in self.log(run) for run in self.processes), timeout=240, step=0.5)
        began = time.time()
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(self._send, began)
            self._attend(began)
            sending.result()
        if any(world.unsent and world.unsent[0].at < REAL.length_s - REAL.steady_s for world in self.worlds):
            raise RuntimeError("The jobs could not be sent in time, so this run says nothing. Use an idle machine.")
        return [world.result(began) for world in self.worlds]

    def write_config(self):
        self.configure(f'[waits]\n"*" = {REAL.thresholds[0]}\n' + "".join(world.config() for world in self.worlds))

    def _write_application(self):
        here = Path(__file__).parent
        (self.folder / "behaviour.py").write_text((here / "behaviour.py").read_text())
        names = [name for world in self.worlds for name in world.names.values()]
        source = (here / "real_jobs.py").read_text() + "".join(f"def {name}(*args): work(*args)\n" for name in names)
        if self.framework == "celery":
            retry = f"max_retries={behaviour.TRIES - 1}, default_retry_delay={behaviour.RETRY_S}"
            source += "from celery_site import app\n"
            source += "".join(f"app.task({name}, autoretry_for=(OSError,), {retry})\n" for name in names)
        self.add_module("staged", source)

    def _send(self, began):
        app, retry = self.celery(), Retry(behaviour.TRIES - 1, behaviour.RETRY_S)
        queues = {world.queue: self.queue(world.queue) for world in self.worlds}
        while (now := time.time() - began) < REAL.length_s:
            # One job for each in turn, so that a batch for one queue holds up no other.
            due = [world for world in self.worlds if world.unsent and world.unsent[0].at <= now]
            for world in due:
                job = world.unsent.popleft()
                name, args = f"staged.{world.names[job.name]}", (world.queue, len(world.sent), *job[1:])
                world.sent.append(time.time())
                if self.framework == "celery":
                    app.send_task(name, args, queue=world.queue)
                else:
                    queues[world.queue].enqueue(name, *args, retry=retry, result_ttl=0, job_timeout=600)
            time.sleep(0 if due else 0.02)

    def _attend(self, began):
        project, sampler = self.opened, Sampler(self.opened)
        while (now := time.time() - began) < REAL.length_s:
            status = sampler.sample()
            waits.long(project, findings := Findings(project.config, status))
            late, rows = {alert.queue for alert in findings.alerts.values()}, {row.queue: row for row in status.queues}
            for world in self.worlds:
                row = rows[world.queue]
                world.running.append(row.running or 0)
                world.course.step(
                    time.time() - began,
                    world.queue in late,
                    lambda row=row, status=status, world=world: (
                        diagnose_queue(project, row, status),
                        max(world.running),
                    ),
                )
                world.write_trouble(now)
            time.sleep(max(0, began + now + 1 - time.time()))


def stage(framework, seeds):
    sys.setswitchinterval(0.0005)  # or each reply that the sender waits for costs it 5 ms while a diagnosis runs
    incidents = [generate(seed, REAL) for seed in seeds]
    cast = [(incident, person) for incident in incidents for person in ("follows", "waits")]
    cast += [(generate(seed + 50_000, REAL, healthy=True), "waits") for seed in seeds[:SPELLS]]
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder) / "redis") as server:
        fleet = Fleet(framework, server, Path(folder))
        try:
            runs = fleet.play(cast)
        finally:
            for process in fleet.processes:
                kill_family(process)
    return [Trial(*runs[2 * n : 2 * n + 2]) for n in range(len(seeds))], runs[2 * len(seeds) :]


def run(seeds):
    """Even seeds run on Celery, and odd ones on RQ."""
    trials, spells = [], []
    for first in range(0, len(seeds), 2 * AT_ONCE):
        batch = seeds[first : first + 2 * AT_ONCE]
        halves = [[seed for seed in batch if seed % 2 == odd] for odd in (0, 1)]
        with ProcessPoolExecutor(2) as pool:
            for staged, healthy in pool.map(stage, ("celery", "rq"), halves):
                trials += staged
                spells += healthy
    return trials, spells

"""Seeded incidents with a known cause, for the diagnosis benchmark."""

from dataclasses import dataclass

CAUSES = [
    "no_workers",
    "paused",
    "stuck_workers",
    "under_provisioned",
    "slower_jobs",
    "head_of_line",
    "retry_storm",
    "downstream_saturated",
]
JOBS = """
import fcntl
import time

def work(seconds, queue):
    time.sleep(seconds)

def bulk(seconds, queue):
    time.sleep(seconds)

def failing(seconds, queue):
    time.sleep(abs(seconds))
    if seconds < 0:
        raise OSError("the service is down")

def locked(seconds, queue):
    with open(f"{queue}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        time.sleep(seconds)

"""


@dataclass
class Incident:
    cause: str
    queue: str
    config: str
    events: list  # (seconds from the start, job, its runtime); the diagnosis is asked for after the last


def generate(rng, cause, queue):
    """Healthy traffic at about half of the pool's capacity, and then the fault."""
    processes, runtime = rng.randint(2, 4), rng.uniform(0.5, 1)
    onset = rng.uniform(20, 28)
    end = onset + rng.uniform(20, 30)
    rate, job, config = rng.uniform(0.4, 0.6) * processes / runtime, "work", ""
    more, slower, events = 1, 1, []

    def stream(job, rate, runtime, start, stop):
        while (start := start + rng.gammavariate(3, 1 / 3 / rate)) < stop:
            events.append((start, job, runtime * rng.uniform(0.6, 1.4)))

    if cause == "paused":
        events.append((onset, "pause", 0))
    elif cause == "stuck_workers":
        slower = 1000
    elif cause == "under_provisioned":
        more = rng.uniform(3.5, 6)
    elif cause == "slower_jobs":
        slower = rng.uniform(3.5, 7)
    elif cause == "head_of_line":
        runtime /= 5
        events += [(onset + rng.random(), "bulk", rng.uniform(3, 5)) for _ in range(rng.randint(8, 30) * processes)]
    elif cause == "retry_storm":
        job, slower = "failing", -1
    elif cause == "downstream_saturated":
        # Something that serves one job at a time: declared as a limit, or hidden inside the job.
        processes, runtime, more = rng.randint(5, 8), runtime / 3, rng.uniform(3.5, 6)
        rate, job = 0.5 / runtime, rng.choice(["limited", "locked"])
        if job == "limited":
            job = f"limited_{queue}"
            config = f'[downstreams.{queue}]\nconcurrency = 1\n[jobs."staged.{job}"]\nuses = ["{queue}"]\n'
    stream(job, rate, runtime, 0, onset)
    stream(job, rate * more, runtime * slower, onset, end)
    if cause != "no_workers":
        floor = rng.choice([1, processes])
        config += f'[supervisors.{queue}]\nqueues = ["{queue}"]\nmin_processes = {floor}\nmax_processes = {processes}\n'
    return Incident(cause, queue, config, sorted(events))


def module(framework, incidents):
    """The source of the application's jobs. Each declared limit has a job of its own, so that none is shared."""
    own = [f"limited_{incident.queue}" for incident in incidents]
    source = JOBS + "".join(f"def {name}(seconds, queue):\n    time.sleep(seconds)\n" for name in own)
    if framework == "celery":
        source += "from celery_site import app\n"
        for name in ["work", "bulk", "failing", "locked", *own]:
            source += f"app.task({name}, autoretry_for=(OSError,), max_retries=5, default_retry_delay=1)\n"
    return source

"""Three masters send periodic jobs while they are killed, frozen, reloaded and cut off. One is always left alone."""

import random
import signal
import threading
import time
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from redis import Redis
from support.processes import destroy, freeze, processes_of, titled
from support.site import signal_all
from support.waiting import until

from watchbill.core.fleet.election import TERM, leader

ENTRIES, PERIOD = 20, 2
_CELERY = """
from celery_site import app
app.conf.beat_schedule = {
    str(n): {"task": "jobs.quick", "schedule": PERIOD, "args": [n], "options": {"queue": f"sink{n}"}}
    for n in range(SIZE)
}
"""
_RQ = """
import jobs
from rq import cron
for n in range(SIZE):
    cron.register(jobs.quick, queue_name=f"sink{n}", args=(n,), interval=PERIOD)
"""


class Arrivals:
    """When each entry's jobs reached their queue, as Redis itself tells it."""

    def __init__(self, url):
        self.times = defaultdict(list)
        self._monitor = Redis.from_url(url, client_name="arrivals", socket_timeout=None).monitor().__enter__()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        while b'"ECHO" "done"' not in (line := self._monitor.connection.read_response()):
            words = line.split(b" ", 5)
            if words[3] in (b'"LPUSH"', b'"RPUSH"') and b"sink" in words[4]:
                self.times[words[4]].append(float(words[0]))

    def __len__(self):
        return sum(map(len, list(self.times.values())))


def start(site, host):
    site.env["WATCHBILL_HOST"] = host
    return site.spawn("watchbill", "run")


def upset(site, masters, host, fault):
    """Returns once the host is well again."""
    if fault == "freeze":
        frozen = freeze(site, host)
        time.sleep(TERM + 1)
        signal_all(frozen, signal.SIGCONT)
    elif fault == "kill":
        destroy(site, host)
        masters[host] = start(site, host)
        until(lambda: "Watchbill is running" in site.log(masters[host]))
    elif fault == "reload":
        before = site.log(masters[host]).count("Reloaded")
        masters[host].send_signal(signal.SIGHUP)
        until(lambda: site.log(masters[host]).count("Reloaded") > before)
    elif fault == "sidecar":
        signal_all(titled(processes_of(site, host), "sidecar"), signal.SIGKILL)
    else:
        for client in site.redis.client_list():
            if client["name"] != "arrivals":
                site.redis.client_kill_filter(_id=client["id"], skipme=True)
    time.sleep(PERIOD / 2)


slow = pytest.mark.slow


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("framework", "rounds", "due_times"),
    [("rq", 1, 100), pytest.param("celery", 5, 1000, marks=slow), pytest.param("rq", 5, 1000, marks=slow)],
)
def test_each_due_time_is_sent_once(site, rounds, due_times):
    source = (_RQ if site.framework == "rq" else _CELERY).replace("SIZE", str(ENTRIES)).replace("PERIOD", str(PERIOD))
    site.add_module("periodic", source)
    keys = {"cron": "periodic.py"} if site.framework == "rq" else {}
    site.configure('[waits]\n"*" = 0', connection={"scheduler": True, **keys}, max_processes=1)
    arrivals, chance, store, faults = Arrivals(site.url), random.Random(16), site.project().store, Counter()
    try:
        masters = {host: start(site, host) for host in "abc"}
        until(lambda: len(arrivals) >= ENTRIES and all("is running" in site.log(each) for each in masters.values()))
        for _ in range(rounds):
            for fault in chance.sample(["freeze", "kill", "reload", "sidecar", "cut"], 5):
                store.redis.connection_pool.disconnect()
                found = leader(store, "schedules main")
                host = found.name[0] if found else chance.choice("abc")
                # Half the time another is frozen meanwhile, which leaves one.
                others = freeze(site, chance.choice(sorted({*"abc"} - {host}))) if chance.random() < 0.5 else []
                upset(site, masters, host, fault)
                signal_all(others, signal.SIGCONT)
                faults[fault] += 1
        until(lambda: len(arrivals) >= due_times + ENTRIES, timeout=120)
        ended = time.time()
    finally:
        destroy(site)
        site.redis.echo("done")
    # A run that is late by half a period starts the interval again, so no two are closer than that.
    gaps = [later - at for times in arrivals.times.values() for at, later in pairwise(times)]
    longest = max(*gaps, *(ended - times[-1] for times in arrivals.times.values()))
    print(f"{len(gaps)} due times, {faults.total()} faults, gaps from {min(gaps):.2f} to {longest:.2f} s")
    assert len(arrivals.times) == ENTRIES
    assert PERIOD * 0.4 < min(gaps) <= longest < PERIOD * 2
    assert all(len(times) <= (times[-1] - times[0]) / PERIOD + 1.6 for times in arrivals.times.values())

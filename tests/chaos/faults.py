"""The faults. Each returns False if there was nothing to apply it to."""

import contextlib
import os
import signal
import time

import psutil
from support.processes import destroy, freeze
from support.site import signal_all

from chaos.audit import Blow

WEIGHTS = {
    "kill_worker": 30,
    "kill_companion": 6,
    "kill_pool": 5,
    "kill_master": 2,
    "kill_host": 3,
    "freeze_host": 8,
    "signal_group": 2,
    "signal_every_process": 2,
    "deploy": 2,
    "reload": 8,
    "drop_connections": 18,
    "pause_redis": 5,
    "restart_redis": 5,
    "fill_redis": 4,
    "fail_over": 5,
    "stall_log": 5,
    "step_host_clock": 5,
    "step_redis_clock": 3,
}
BROKER_WEIGHTS = {"kill_broker": 2, "pause_broker": 3, "drop_broker_connections": 10, "memory_alarm": 1}


class Faults:
    def __init__(self, site, random, lease, redis_clock, rabbit=None):
        self._rabbit = rabbit
        self._site, self._random, self._lease, self._redis_clock = site, random, lease, redis_clock
        self.blows = []
        self.ahead = []  # the spans in which Redis's clock was ahead, and timed jobs could start early

    def kill_worker(self, host):
        if not (workers := host.processes("running") or host.processes("idle")):
            return False
        victim = self._random.choice(workers)
        with contextlib.suppress(ProcessLookupError):
            group = os.getpgid(victim.pid)
            signal_all([victim], signal.SIGKILL)
            # A job that it has just forked goes on, and may write its start, until the pool kills the group.
            self.blows.append(Blow(group, time.monotonic() + 1))
            return True
        return False

    def kill_companion(self, host):
        pools = {pool.pid for pool in self._pools(host)}
        return self._kill_one([each for each in host.processes("sidecar", "sorter") if _parent(each) in pools])

    def kill_pool(self, host):
        return self._kill_one(self._pools(host))

    def kill_master(self, host):
        host.master.kill()
        host.boot()

    def kill_host(self, host):
        self._struck(destroy(self._site, host.name))
        host.boot()

    def freeze_host(self, host):
        host.frozen = freeze(self._site, host.name)
        host.thaw_at = time.monotonic() + self._random.uniform(0.2, 2.5) * self._lease
        self._struck(host.frozen, frozen=True)

    def signal_group(self, host):
        os.killpg(host.master.pid, self._random.choice([signal.SIGTERM, signal.SIGINT]))
        host.boot()

    def signal_every_process(self, host):
        """As systemd stops a unit."""
        signal_all(host.processes(), signal.SIGTERM)
        host.boot()

    def deploy(self, host):
        host.master.terminate()
        host.boot()

    def reload(self, host):
        host.master.send_signal(signal.SIGHUP)

    def drop_connections(self, host):
        for _ in range(self._random.randint(1, 20)):
            for kind in ("normal", "pubsub"):
                self._site.redis.client_kill_filter(_type=kind, skipme=True)
            time.sleep(0.01)
        self._site.redis.connection_pool.disconnect()  # the producer's other connections were among them

    def pause_redis(self, host):
        server = self._site.server.process
        server.send_signal(signal.SIGSTOP)
        time.sleep(self._random.choice([0.1, 0.3, 0.7, 1.3]) * self._lease)
        server.send_signal(signal.SIGCONT)

    def restart_redis(self, host):
        server = self._site.server.primary
        os.killpg(server.process.pid, signal.SIGKILL)  # with any child that is rewriting its log
        server.stop()
        time.sleep(self._random.choice([0, 0, 0.3, 1.2]) * self._lease)
        server.start()
        self._site.redis.connection_pool.disconnect()

    def fill_redis(self, host):
        self._site.redis.config_set("maxmemory", 1)
        time.sleep(self._random.uniform(0.2, 1.5))
        self._site.redis.config_set("maxmemory", 0)

    def fail_over(self, host):
        """The switch itself loses no write, so the audit allows no loss. The name can follow it late."""
        self._site.server.swap_roles()
        time.sleep(self._random.choice([0, 0, 0.3, 1]))
        self._site.server.move_name()

    def stall_log(self, host):
        host.stall_log(self._random.uniform(0.5, 2) * self._lease)

    def step_host_clock(self, host):
        host.clock.set(self._random.choice([each for each in (-3600, -30, 0, 30, 3600) if each != host.clock.offset]))

    def step_redis_clock(self, host):
        """Away and back again, which is one step in each direction."""
        began, offset = time.monotonic(), self._random.choice([-3600, -30, 30, 3600])
        self._redis_clock.set(offset)
        time.sleep(self._random.uniform(0.3, 1.2))
        self._redis_clock.set(0)
        if offset > 0:
            self.ahead.append((began, time.monotonic()))

    def kill_broker(self, host):
        self._rabbit.node.kill()
        self._rabbit.node.start()

    def pause_broker(self, host):
        members = self._rabbit.node.processes()
        signal_all(members, signal.SIGSTOP)
        time.sleep(self._random.choice([0.1, 0.3, 1.3]) * self._lease)
        signal_all(members, signal.SIGCONT)

    def drop_broker_connections(self, host):
        return bool(self._rabbit.drop_connections())

    def memory_alarm(self, host):
        self._rabbit.node.ctl("set_vm_memory_high_watermark", "0")
        time.sleep(self._random.uniform(0.5, 1.5) * self._lease)
        self._rabbit.node.ctl("set_vm_memory_high_watermark", "0.4")

    def _pools(self, host):
        return [pool for pool in host.processes("pool") if _parent(pool) == host.master.pid]

    def _kill_one(self, processes):
        signal_all(self._random.sample(processes, min(1, len(processes))), signal.SIGKILL)
        return bool(processes)

    def _struck(self, processes, frozen=False):
        self.blows += [Blow(process.pid, time.monotonic(), frozen) for process in processes]


def _parent(process):
    with contextlib.suppress(psutil.Error):
        return process.ppid()
